#include "engine/onnx/external_files.h"

#include <algorithm>
#include <string>

#include "base/format.h"
#include "engine/onnx/file_kind.h"

namespace infini::engine::onnx {
namespace {

namespace fs = std::filesystem;

// Tensors that overlap would otherwise make a small file as large in memory as they like.
constexpr size_t kMaxTimesRead = 16;

fs::path WithoutLinks(const fs::path& path) {
  std::error_code error;
  fs::path real = canonical(path, error);
  if (error == std::errc::no_such_file_or_directory) {
    Fail("it is missing; it must be copied along with the model");
  }
  if (error) Fail("the file cannot be read: {}", error.message());
  return real;
}

bool LiesIn(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// In a Hugging Face cache, the files of CACHE/REPOSITORY/snapshots/REVISION are links into
// CACHE/REPOSITORY/blobs, and from there the large ones may lead on into CACHE/blobs.
std::vector<fs::path> BlobFolders(fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.parent_path().filename() != "snapshots") continue;
    const fs::path repository = folder.parent_path().parent_path();
    if (repository.filename().string().find("--") == std::string::npos) continue;
    const fs::path shared = repository.parent_path() / "blobs";
    std::error_code ignored;
    if (!exists(shared / ".huggingface-shared-blobs", ignored)) return {repository / "blobs"};
    return {repository / "blobs", shared};
  }
  return {};
}

bool HoldsGitLfsPointer(const InputFile& file) {
  constexpr size_t kEnoughBytes = 64;
  std::string head(std::min(file.size(), kEnoughBytes), '\0');
  file.Read(0, head);
  return IsGitLfsPointer(head);
}

}  // namespace

ConstantTensor::Reader ExternalFiles::Locate(std::string_view location, size_t offset,
                                             size_t length) {
  const fs::path relative(location);
  if (relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0 ||
      location.find('\0') != std::string_view::npos) {
    Fail("its external data \"{}\" must lie inside the model's folder", location);
  }
  const fs::path path = model_.parent_path() / relative.lexically_normal();
  const auto describe = [path] { return Format("external data file \"{}\"", path.string()); };
  WithContext(describe, [&] {
    const size_t size = Open(path).size();
    if (offset > size || length > size - offset) {
      Fail("it has {} bytes, but {} are needed at offset {}; download or export it again", size,
           length, offset);
    }
    size_t& asked = entries_.at(path).bytes_asked;
    asked += length;
    if (asked / kMaxTimesRead > size) {
      Fail("its tensors overlap, and add up to many times its size; export the model again");
    }
  });
  return [self = shared_from_this(), describe, path, offset](size_t skip, std::span<char> target) {
    WithContext(describe, [&] { self->Open(path).ReadUnchanged(offset + skip, target); });
  };
}

const InputFile& ExternalFiles::Open(const fs::path& path) {
  if (open_ && open_->stamp().path == path) return *open_;
  RequireInsideFolder(path);
  const InputFile& file = open_.emplace(path, [this] { graph_.CheckInterrupt(); });
  const auto [entry, is_new] = entries_.try_emplace(path, Entry{file.stamp()});
  if (entry->second.stamp != file.stamp()) {
    open_.reset();
    FailAsChanged(path);
  }
  if (!is_new) return file;
  if (HoldsGitLfsPointer(file)) Fail("{}", kGitLfsAdvice);
  graph_.budget().EarnForDataFile(file.size());
  return file;
}

// If the model is a link itself, the folder of the file that it leads to is the model's too.
void ExternalFiles::RequireInsideFolder(const fs::path& path) const {
  const fs::path real = WithoutLinks(path);
  const fs::path folder = WithoutLinks(model_.parent_path());
  if (LiesIn(real, folder)) return;
  std::vector<fs::path> others = BlobFolders(folder);
  others.push_back(WithoutLinks(model_).parent_path());
  if (std::ranges::any_of(others, [&](const fs::path& other) { return LiesIn(real, other); })) {
    return;
  }
  Fail("a link leads it to \"{}\", but it must lie inside the model's folder; copy it there",
       real.string());
}

std::vector<FileStamp> ExternalFiles::stamps() const {
  std::vector<FileStamp> all;
  all.reserve(entries_.size());
  for (const auto& [path, entry] : entries_) {
    all.push_back(entry.stamp);
  }
  return all;
}

}  // namespace infini::engine::onnx
