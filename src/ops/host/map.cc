#include "ops/host/map.h"

namespace infini::ops {

template <typename Wide>
PreparedKernel PrepareChunkMap(const Problem& problem, ChunkFunction<Wide> function) {
  std::vector<DataType> input_types;
  input_types.reserve(problem.inputs.size());
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    input_types.push_back(problem.input(index).dtype);
  }
  return {[function = std::move(function), input_types, output_type = problem.output().dtype,
           loop = StridedLoop::Elementwise(problem),
           threads = problem.threads](const Arguments& arguments) {
    loop.ParallelChunks(threads, kChunk, [&](const StridedLoop::Offsets& offsets, int64_t count) {
      std::array<std::array<Wide, kChunk>, 3> inputs;
      std::array<Wide, kChunk> results;
      for (size_t i = 0; i < input_types.size(); ++i) {
        Load(input_types[i], arguments.inputs[i], offsets[i + 1], loop.steps()[i + 1], count,
             inputs[i].data());
      }
      function({inputs[0].data(), inputs[1].data(), inputs[2].data()}, results.data(), count);
      Store(output_type, arguments.outputs[0], offsets[0], loop.steps()[0], count, results.data());
    });
  }};
}

template PreparedKernel PrepareChunkMap(const Problem&, ChunkFunction<double>);
template PreparedKernel PrepareChunkMap(const Problem&, ChunkFunction<int64_t>);
template PreparedKernel PrepareChunkMap(const Problem&, ChunkFunction<uint64_t>);

}  // namespace infini::ops
