/* Runs a model whose inputs are float32, on ones, and prints the start of each float32 output.
 *   cc run_model.c -o run_model $(pkg-config --cflags --libs infinitensor) */
#include <infinitensor.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(infiniError_t error) {
  if (error == INFINI_OK) return;
  fprintf(stderr, "error %d: %s\n", (int)error, infiniGetLastError());
  exit(1);
}

static void* Allocate(size_t count, size_t size) {
  void* memory = calloc(count + 1, size);
  if (memory == NULL) exit(1);
  return memory;
}

static size_t ElementCount(const infiniTensor_t* tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) {
    count *= (size_t)tensor->shape[axis];
  }
  return count;
}

/* Each dynamic axis gets the size 1. */
static infiniTensor_t Ones(const infiniTensorSpec_t* spec) {
  const int rank = spec->rank < 0 ? 0 : spec->rank;
  int64_t* shape = Allocate((size_t)rank, sizeof(int64_t));
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis] = spec->shape[axis] < 0 ? 1 : spec->shape[axis];
  }
  infiniTensor_t tensor = {spec->name, INFINI_DTYPE_F32, rank, shape, NULL};
  float* data = Allocate(ElementCount(&tensor), sizeof(float));
  for (size_t index = 0; index < ElementCount(&tensor); ++index) {
    data[index] = 1;
  }
  tensor.data = data;
  return tensor;
}

static void Print(const infiniTensor_t* output) {
  printf("%s:", output->name);
  const int has_floats = output->dtype == INFINI_DTYPE_F32 && output->rank >= 0;
  for (size_t index = 0; has_floats && index < ElementCount(output) && index < 8; ++index) {
    printf(" %g", ((const float*)output->data)[index]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run_model MODEL.onnx\n");
    return 2;
  }
  const char* options[] = {"threads", "2", NULL};
  infiniModel_t model = NULL;
  Check(infiniLoadModel(argv[1], options, &model));

  const infiniTensorSpec_t* specs = NULL;
  size_t spec_count = 0;
  Check(infiniGetInputs(model, &specs, &spec_count));
  infiniTensor_t* inputs = Allocate(spec_count, sizeof(infiniTensor_t));
  size_t input_count = 0;
  for (; input_count < spec_count && !specs[input_count].is_optional; ++input_count) {
    inputs[input_count] = Ones(&specs[input_count]);
  }

  infiniResults_t* results = NULL;
  Check(infiniRun(model, inputs, input_count, NULL, 0, &results));
  for (size_t index = 0; index < results->count; ++index) {
    Print(&results->tensors[index]);
  }

  infiniDestroyResults(results);
  for (size_t index = 0; index < input_count; ++index) {
    free((void*)inputs[index].shape);
    free(inputs[index].data);
  }
  free(inputs);
  infiniDestroyModel(model);
  return 0;
}
