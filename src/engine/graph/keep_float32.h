// Keeps float32 between the nodes of a float16 or bfloat16 file, as ONNX Runtime's CPU does.
//
// Each operator is applied to the float32 forms of its inputs. The importer gets the result cast to
// the half type, so it sees the types that the file has. The next operator reads the result from
// before that cast, which is dropped unless an output, a control or a bit cast needs it.
#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Graph::ApplyForAll, while the graph keeps float32.
std::vector<Value*> ApplyInFloat32(Graph& graph, const ops::Definition& op,
                                   const std::vector<Value*>& inputs,
                                   const ops::Attributes& attributes);

// For a cast to another type that the file asks for. Later operators read what it gives, and
// Rounded sees through one that widens.
void NoteWrittenCast(const Value* input, Value* result);

// The value as the file's type holds it, for a reader whose meaning depends on that rounding. Other
// readers keep the float32 form. So it suits tests of equality, which rounding only makes true more
// often, but not of order: in Where(x < 0, 0, x), a tiny negative x would get past the guard.
Value* Rounded(Value* value);

// If `output` is a KV cache, its readers read it as it is handed out, so it needs no float32 copy.
void ReadAsStored(Graph& graph, Value* output);

}  // namespace infini::engine
