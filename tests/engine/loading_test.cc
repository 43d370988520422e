// What may happen during a load. The check for interrupts lets a test act at each point of one.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>

#include "support/errors.h"
#include "support/onnx_builder.h"

namespace infini::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kWeightCount = 10'000;

// Calls `action` at the check of this number, and counts `*checks_left` down past 0 if it does.
LoadOptions ActingAtCheck(int* checks_left, std::function<void()> action) {
  LoadOptions options{.threads = 1};
  options.check_interrupt = [checks_left, action = std::move(action)] {
    if ((*checks_left)-- == 0) action();
  };
  return options;
}

TEST(Loading, CanBeEndedAtAnyPoint) {
  struct Interrupt {};
  for (const std::string& bytes : {MixedNetwork(), ControlNetwork()}) {
    int total = 0;
    Model::FromBytes(bytes, {.check_interrupt = [&] { ++total; }});
    ASSERT_GT(total, 50);
    for (int point = 0; point < total; point += 1 + total / 100) {
      int left = point;
      ASSERT_THROW(Model::FromBytes(bytes, ActingAtCheck(&left, [] { throw Interrupt(); })),
                   Interrupt);
    }
  }
}

// A version of the model gives x + 3 * version, as the sum of three weights. With the parameter,
// two of those have a file of their own.
class ChangingFiles : public testing::TestWithParam<bool> {
 protected:
  using Write = std::function<void(const fs::path&, const std::string&)>;

  void SetUp() override {
    std::string pattern = testing::TempDir() + "infini_XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { fs::remove_all(folder_); }

  static void WriteAnew(const fs::path& path, const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
  }

  void Save(double version, const Write& write) const {
    const Array weight =
        FromValues(DataType::kFloat32, {kWeightCount}, std::vector<double>(kWeightCount, version));
    OnnxBuilder net;
    std::string sum = net.Node("Add", {net.Input("x", {1}), net.Constant(weight)});
    for (const char* name : {"a", "b"}) {
      sum = net.Node("Add",
                     {sum, GetParam() ? net.External({kWeightCount}, name) : net.Constant(weight)});
      write(folder_ / name, {static_cast<const char*>(weight.view.data()), weight.storage.size()});
    }
    write(folder_ / "model.onnx", net.Serialize({sum}));
  }

  // Writes version 2 over version 1 at each point of a load in turn. Gives how many loads fail.
  int CountRefusals(const Write& write) const {
    const Array zero = FromValues(DataType::kFloat32, {1}, {0});
    int refusals = 0;
    for (int point = 0, left = -1; left < 0; ++point) {
      Save(1, WriteAnew);
      left = point;
      try {
        const Model model(folder_ / "model.onnx", ActingAtCheck(&left, [&] { Save(2, write); }));
        EXPECT_THAT(Values(model.Run({{"x", zero.view}})[0].tensor), testing::Each(3)) << point;
        EXPECT_EQ(model.files().size(), GetParam() ? 3 : 1);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("changed while it was being read")) << point;
        ++refusals;
      }
    }
    return refusals;
  }

  fs::path folder_;
};
INSTANTIATE_TEST_SUITE_P(Loading, ChangingFiles, testing::Bool());

TEST_P(ChangingFiles, ThatAreCutShortGiveAnError) {
  const auto cut = [](const fs::path& path, const std::string&) { fs::resize_file(path, 100); };
  EXPECT_GT(CountRefusals(cut), 3);
}

TEST_P(ChangingFiles, ThatKeepTheirSizeAndTimeAreNeverMixed) {
  const auto overwrite = [](const fs::path& path, const std::string& bytes) {
    const fs::file_time_type time = fs::last_write_time(path);
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << bytes;
    fs::last_write_time(path, time);
  };
  EXPECT_GT(CountRefusals(overwrite), 3);
}

TEST_P(ChangingFiles, MayBeReplacedIfTheModelIsOneFile) {
  const auto replace = [&](const fs::path& path, const std::string& bytes) {
    WriteAnew(folder_ / "next", bytes);
    fs::rename(folder_ / "next", path);
  };
  EXPECT_EQ(CountRefusals(replace) > 0, GetParam());
}

}  // namespace
}  // namespace infini::test
