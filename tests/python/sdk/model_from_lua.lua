-- Uses the C API for models through LuaJIT's foreign-function interface.
-- usage: luajit model_from_lua.lua DECLARATIONS LIBRARY MODEL
local ffi = require("ffi")
local declarations, library, path = ...
ffi.cdef(io.open(declarations):read("*a"))
local infini = ffi.load(library)

local function check(status)
  assert(status == infini.INFINI_OK, ffi.string(infini.infiniGetLastError()))
end

local function fails(status, kind, text)
  local message = ffi.string(infini.infiniGetLastError())
  assert(status == kind and message:find(text, 1, true), message)
end

local kept = {} -- The structs hold only pointers, which keep nothing alive.
local function array(element, values, length)
  kept[#kept + 1] = ffi.new(element .. "[?]", length or #values, values)
  return kept[#kept]
end

local function words(list)
  local pointers = array("const char*", {}, #list + 1)
  for index, word in ipairs(list) do pointers[index - 1] = word end
  pointers[#list] = nil
  return pointers
end

local function floats(name, shape, values)
  return { name, infini.INFINI_DTYPE_F32, #shape, array("int64_t", shape), array("float", values) }
end

local function tensors(list) return array("infiniTensor_t", list), #list end

local function text_of(tensor)
  local count, parts = 1, {}
  for axis = 0, tensor.rank - 1 do count = count * tonumber(tensor.shape[axis]) end
  local has_strings = tensor.dtype == infini.INFINI_DTYPE_STRING
  local data = ffi.cast(has_strings and "const char**" or "float*", tensor.data)
  for index = 0, count - 1 do
    parts[#parts + 1] = has_strings and ffi.string(data[index]) or data[index]
  end
  return ffi.string(tensor.name) .. " " .. table.concat(parts, " ")
end

local results = ffi.new("infiniResults_t*[1]")
local function take_results()
  local parts = {}
  for index = 0, tonumber(results[0].count) - 1 do
    parts[#parts + 1] = text_of(results[0].tensors[index])
  end
  infini.infiniDestroyResults(results[0])
  return table.concat(parts, "; ")
end

local handle = ffi.new("infiniModel_t[1]")
fails(infini.infiniLoadModel("absent.onnx", nil, handle), infini.INFINI_ERROR_MODEL, "no such file")
fails(infini.infiniLoadModelFromBytes("text", 4, nil, handle), infini.INFINI_ERROR_MODEL, "load")
for text, options in pairs({
  ['no option "odd"'] = { "odd", "1" },
  ["whole number"] = { "threads", "two" },
  ["needs pairs"] = { "threads" },
}) do
  fails(infini.infiniLoadModel(path, words(options), handle), infini.INFINI_ERROR_INPUT, text)
end
local absent_device = words({ "device", "kunlun:7" })
fails(infini.infiniLoadModel(path, absent_device, handle), infini.INFINI_ERROR_DEVICE, "kunlun")
assert(handle[0] == nil)
check(infini.infiniLoadModel(path, words({ "threads", "1", "precision", "highest" }), handle))
local model = handle[0]

local specs, count = ffi.new("const infiniTensorSpec_t*[1]"), ffi.new("size_t[1]")
check(infini.infiniGetInputs(model, specs, count))
local spec = specs[0][0]
assert(count[0] == 3 and ffi.string(spec.name) == "x" and spec.dtype == infini.INFINI_DTYPE_F32)
assert(spec.rank == 2 and spec.shape[0] == -1 and spec.shape[1] == 2)
assert(ffi.string(spec.axis_names[0]) == "rows" and specs[0][2].is_optional == 1)
check(infini.infiniGetOutputs(model, specs, count))
assert(count[0] == 3 and specs[0][2].dtype == infini.INFINI_DTYPE_STRING)

local x, total = floats("x", { 1, 2 }, { 1, 2 }), floats("total", { 1, 2 }, { 10, 20 })
local name = { "name", infini.INFINI_DTYPE_STRING, 0, array("int64_t", { 0 }), words({ "Zoë" }) }
local inputs, input_count = tensors({ x, total, name })
check(infini.infiniRun(model, inputs, input_count, nil, 0, results))
assert(take_results() == "sum 11 22; negated -1 -2; greeting Zoë!")

local buffers = tensors({ floats("negated", { 1, 2 }, { 0, 0 }), { "sum" } })
check(infini.infiniRun(model, inputs, 2, buffers, 1, nil))
assert(text_of(buffers[0]) == "negated -1 -2")
check(infini.infiniRun(model, inputs, 2, buffers, 2, results))
assert(results[0].tensors[0].data == buffers[0].data)
assert(take_results() == "negated -1 -2; sum 11 22")

local function refuses(given, outputs, text)
  local list, length = tensors(given)
  local status = infini.infiniRun(model, list, length, tensors(outputs), #outputs, results)
  fails(status, infini.INFINI_ERROR_INPUT, text)
  assert(results[0] == nil)
end
refuses({ x }, {}, '"total" is missing')
refuses({ x, x }, {}, "given twice")
refuses({ x, floats("total", { -1, 2 }, { 0, 0 }) }, {}, "dynamic axis")
refuses({ x, { "total", infini.INFINI_DTYPE_F32, 2, x[4] } }, {}, "null pointer")
refuses({ x, total }, { floats("sum", { 2, 2 }, { 0, 0, 0, 0 }) }, "these inputs give [1, 2]")
fails(infini.infiniRun(model, inputs, 2, buffers, 2, nil), infini.INFINI_ERROR_INPUT, "results")
fails(infini.infiniRun(nil, inputs, 2, nil, 0, results), infini.INFINI_ERROR_INPUT, "model")

local state = ffi.new("infiniState_t[1]")
check(infini.infiniCreateState(model, words({ "sum", "total" }), state))
infini.infiniDestroyModel(model)
for _, given in ipairs({ 2, 1, 1 }) do
  check(infini.infiniRunState(state[0], inputs, given, results))
  assert(take_results() == "negated -1 -2; greeting you!")
end
check(infini.infiniReadState(state[0], "total", results))
assert(take_results() == "total 13 26")
check(infini.infiniResetState(state[0]))
fails(infini.infiniRunState(state[0], inputs, 1, results), infini.INFINI_ERROR_INPUT, "missing")
infini.infiniDestroyState(state[0])
print(ffi.string(infini.infiniGetVersion()))
