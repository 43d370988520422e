#include "capi/boundary.h"
#include "capi/engine/tensors.h"

struct InfiniModel {
  explicit InfiniModel(infini::Model loaded) : model(std::move(loaded)) {
    for (const infini::TensorSpec& spec : model.inputs()) {
      inputs.Add(spec, false);
    }
    for (const infini::TensorSpec& spec : model.optional_inputs()) {
      inputs.Add(spec, true);
    }
    for (const infini::TensorSpec& spec : model.outputs()) {
      outputs.Add(spec, spec.is_optional);
    }
  }

  infini::Model model;
  infini::capi::SpecList inputs;
  infini::capi::SpecList outputs;
};

struct InfiniState {
  infini::State state;
};

namespace {

using infini::Error;
using infini::Fail;
using infini::Require;
using infini::capi::CallerInputs;
using infini::capi::Results;

template <typename Work>
infiniError_t Checked(const Work& work) noexcept {
  if (infini::Succeeds(work)) return INFINI_OK;
  const infini::Failure& failure = infini::LastFailure();
  switch (Error::CategoryOf(failure.kind, failure.vendor_code)) {
    case Error::Category::kModel: return INFINI_ERROR_MODEL;
    case Error::Category::kUnsupported: return INFINI_ERROR_UNSUPPORTED;
    case Error::Category::kInput: return INFINI_ERROR_INPUT;
    case Error::Category::kOutOfMemory: return INFINI_ERROR_OUT_OF_MEMORY;
    case Error::Category::kDevice: break;
  }
  return INFINI_ERROR_DEVICE;
}

// Sets *target to what `make` gives, or else to null.
template <typename Pointer, typename Make>
infiniError_t Create(Pointer* target, const char* name, const Make& make) noexcept {
  return Checked([&] {
    *Require(target, name) = nullptr;
    *target = make();
  });
}

std::vector<std::pair<std::string, std::string>> Pairs(const char* const* words) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (; words != nullptr && words[0] != nullptr; words += 2) {
    if (words[1] == nullptr) Fail("the list ends after \"{}\", but needs pairs", words[0]);
    pairs.emplace_back(words[0], words[1]);
  }
  return pairs;
}

infini::LoadOptions OptionsFrom(const char* const* words) {
  infini::LoadOptions options;
  for (const auto& [name, value] : Pairs(words)) {
    options.Set(name, value);
  }
  return options;
}

void List(const infini::capi::SpecList& list, const infiniTensorSpec_t** specs, size_t* count) {
  *Require(specs, "specs") = list.specs().data();
  *Require(count, "count") = list.specs().size();
}

}  // namespace

const char* infiniGetLastError(void) { return infini::LastFailure().message.data(); }

const char* infiniGetVersion(void) { return INFINI_VERSION; }

infiniError_t infiniLoadModel(const char* path, const char* const* options, infiniModel_t* model) {
  return Create(model, "model", [&] {
    return new InfiniModel(infini::Model(Require(path, "path"), OptionsFrom(options)));
  });
}

infiniError_t infiniLoadModelFromBytes(const void* bytes, size_t size, const char* const* options,
                                       infiniModel_t* model) {
  return Create(model, "model", [&] {
    const std::string_view view(static_cast<const char*>(Require(bytes, "bytes")), size);
    return new InfiniModel(infini::Model::FromBytes(view, OptionsFrom(options)));
  });
}

void infiniDestroyModel(infiniModel_t model) { delete model; }

infiniError_t infiniGetInputs(infiniModel_t model, const infiniTensorSpec_t** specs,
                              size_t* count) {
  return Checked([&] { List(Require(model, "model")->inputs, specs, count); });
}

infiniError_t infiniGetOutputs(infiniModel_t model, const infiniTensorSpec_t** specs,
                               size_t* count) {
  return Checked([&] { List(Require(model, "model")->outputs, specs, count); });
}

infiniError_t infiniRun(infiniModel_t model, const infiniTensor_t* inputs, size_t input_count,
                        const infiniTensor_t* outputs, size_t output_count,
                        infiniResults_t** results) {
  return Checked([&] {
    if (results != nullptr) *results = nullptr;
    const infini::RunOptions options = infini::capi::OptionsForOutputs(outputs, output_count);
    if (output_count == 0 || options.output_buffers.size() < output_count)
      Require(results, "results");
    std::vector<infini::Output> computed =
        Require(model, "model")->model.Run(CallerInputs(inputs, input_count).views(), {}, options);
    if (results != nullptr) *results = new Results(std::move(computed));
  });
}

void infiniDestroyResults(infiniResults_t* results) { delete static_cast<Results*>(results); }

infiniError_t infiniCreateState(infiniModel_t model, const char* const* ties,
                                infiniState_t* state) {
  return Create(state, "state", [&] {
    infini::State::Ties by_output;
    for (const auto& [output, input] : Pairs(ties)) {
      if (!by_output.emplace(output, input).second) Fail("output \"{}\" is tied twice", output);
    }
    return new InfiniState{infini::State(Require(model, "model")->model, by_output)};
  });
}

void infiniDestroyState(infiniState_t state) { delete state; }

infiniError_t infiniRunState(infiniState_t state, const infiniTensor_t* inputs, size_t input_count,
                             infiniResults_t** results) {
  return Create(results, "results", [&] {
    return new Results(
        Require(state, "state")->state.Run(CallerInputs(inputs, input_count).views()));
  });
}

infiniError_t infiniReadState(infiniState_t state, const char* input, infiniResults_t** results) {
  return Create(results, "results", [&] {
    return new Results({Require(state, "state")->state.Read(Require(input, "input"))});
  });
}

infiniError_t infiniResetState(infiniState_t state) {
  return Checked([&] { Require(state, "state")->state.Reset(); });
}
