/* Loads and runs ONNX models from C, in libinfinitensor. Compiles as C99.
 * All tensors are in host memory, dense, and in row-major order. */
#ifndef INFINITENSOR_H
#define INFINITENSOR_H

#include "infinicore.h"

/* What a caller can do about a failure. The object that failed stays usable. */
typedef INFINI_C_ENUM(infiniError_t){
    INFINI_OK = 0,
    INFINI_ERROR_MODEL = 1,       /* The file is missing, damaged or invalid. */
    INFINI_ERROR_UNSUPPORTED = 2, /* This build or device cannot serve the request. */
    INFINI_ERROR_INPUT = 3,       /* An argument, a tensor or an option is wrong. */
    INFINI_ERROR_DEVICE = 4,      /* The device is absent, or has failed. */
    INFINI_ERROR_OUT_OF_MEMORY = 5} infiniError_t;

/* Why this thread's last failed call failed. It is valid until the next one that fails. */
INFINI_C_API const char* infiniGetLastError(void);
INFINI_C_API const char* infiniGetVersion(void);

/* Any number of threads may use a model at once. A state serves one call at a time. */
typedef struct InfiniModel* infiniModel_t;
typedef struct InfiniState* infiniState_t;

/* An input or output of a model. */
typedef struct {
  const char* name;
  /* INFINI_DTYPE_INVALID for what this API cannot pass: sequences, maps, and floats or integers of
   * 8 bits and fewer that have no number here. */
  infiniDtype_t dtype;
  int rank;                      /* -1 if only a run can tell. */
  const int64_t* shape;          /* -1 for a dynamic axis. */
  const char* const* axis_names; /* Those of dynamic axes. The others are "". */
  int is_optional;               /* An input may be left out, and an output may have no value. */
} infiniTensorSpec_t;

/* An element of INFINI_DTYPE_STRING is a `const char*` to UTF-8, which ends at its first 0. */
typedef struct {
  const char* name;
  infiniDtype_t dtype;
  int rank; /* -1 for an optional output without a value. */
  const int64_t* shape;
  void* data;
} infiniTensor_t;

/* It owns all that its tensors point to, except for the caller's buffers, and may outlive the
 * model. */
typedef struct {
  size_t count;
  const infiniTensor_t* tensors;
} infiniResults_t;

/* `options` is null, or names and values in turn, with a null after the last:
 *   {"threads", "2", "precision", "high", NULL}
 * The others are "device", "weights", "last_position", and as "0" or "1", "optimize", "fallback"
 * and "capture_graphs". After a failure, *model is null. */
INFINI_C_API infiniError_t infiniLoadModel(const char* path, const char* const* options,
                                           infiniModel_t* model);
/* The bytes are not needed afterwards. They cannot refer to external data. */
INFINI_C_API infiniError_t infiniLoadModelFromBytes(const void* bytes, size_t size,
                                                    const char* const* options,
                                                    infiniModel_t* model);
/* Each function that destroys takes null too. */
INFINI_C_API void infiniDestroyModel(infiniModel_t model);

/* The lists last as long as the model. Required inputs come first. */
INFINI_C_API infiniError_t infiniGetInputs(infiniModel_t model, const infiniTensorSpec_t** specs,
                                           size_t* count);
INFINI_C_API infiniError_t infiniGetOutputs(infiniModel_t model, const infiniTensorSpec_t** specs,
                                            size_t* count);

/* Computes the outputs that `outputs` names, in that order, or all if `output_count` is 0. One
 * whose `data` is not null is written there, and must have the result's type and shape. Of the
 * others only the name is read. `results` may be null if every output has such a buffer. After a
 * failure, *results is null. */
INFINI_C_API infiniError_t infiniRun(infiniModel_t model, const infiniTensor_t* inputs,
                                     size_t input_count, const infiniTensor_t* outputs,
                                     size_t output_count, infiniResults_t** results);
INFINI_C_API void infiniDestroyResults(infiniResults_t* results);

/* A series of runs in which some outputs are the next run's inputs, as a KV cache is. `ties` has
 * the names of an output and of its input in turn, and then a null. It may outlive the model. */
INFINI_C_API infiniError_t infiniCreateState(infiniModel_t model, const char* const* ties,
                                             infiniState_t* state);
INFINI_C_API void infiniDestroyState(infiniState_t state);
/* Gives the outputs that are not tied. A tied input that is given replaces what is held, so the
 * first run needs them all. */
INFINI_C_API infiniError_t infiniRunState(infiniState_t state, const infiniTensor_t* inputs,
                                          size_t input_count, infiniResults_t** results);
/* Gives one tensor: a copy of what is held for a tied input. */
INFINI_C_API infiniError_t infiniReadState(infiniState_t state, const char* input,
                                           infiniResults_t** results);
/* Frees all that is held. */
INFINI_C_API infiniError_t infiniResetState(infiniState_t state);

#endif
