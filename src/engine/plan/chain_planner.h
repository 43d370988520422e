#pragma once

#include "engine/plan/output_placer.h"
#include "engine/plan/prepared_kernels.h"
#include "engine/plan/tiled_chains.h"
#include "engine/plan/value_locations.h"

namespace infini::engine {

// Adds the actions of a tiled chain: for each band of each image, all its steps.
class ChainPlanner {
 public:
  ChainPlanner(const Program& program, const StageShapes& shapes, int threads, PlanBuilder& builder,
               ValueLocations& locations, OutputPlacer& outputs)
      : program_(program),
        shapes_(shapes),
        threads_(threads),
        builder_(builder),
        locations_(locations),
        outputs_(outputs) {}

  void Add(const TiledChain& chain);

 private:
  struct Band {
    int64_t image;
    RowRange rows;
  };

  // The last preparation of a step, which serves most of its bands.
  struct Recent {
    ops::Ints pads;
    std::shared_ptr<const PreparedStep> prepared;
  };

  // Gives the band of the output of the chain's step `position`.
  Placed AddBand(const TiledChain& chain, size_t position, Band band);
  Placed InputOf(const Step& step, size_t index, Band band);
  Placed OutputOf(const TiledChain& chain, size_t position, const ops::Problem& problem, Band band);

  const Program& program_;
  const StageShapes& shapes_;
  int threads_;
  PlanBuilder& builder_;
  ValueLocations& locations_;
  OutputPlacer& outputs_;
  std::vector<Recent> recent_;
  std::optional<Placed> result_;
};

}  // namespace infini::engine
