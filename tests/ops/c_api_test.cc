// The C API's own objects, for the sanitizers to watch. tests/python has its operators and errors.
#include <gmock/gmock.h>

#include <array>

#include "infiniop.h"
#include "infinirt.h"

namespace {

TEST(CApi, AnOperatorOutlivesWhatItWasCreatedFrom) {
  const std::array<size_t, 2> shape = {2, 2};
  infiniopHandle_t handle = nullptr;
  infiniopTensorDescriptor_t matrix = nullptr;
  infiniopGemmDescriptor_t gemm = nullptr;
  ASSERT_EQ(infiniopCreateHandle(&handle), INFINI_STATUS_SUCCESS);
  infiniopCreateTensorDescriptor(&matrix, 2, shape.data(), nullptr, INFINI_DTYPE_F32);
  ASSERT_EQ(infiniopCreateGemmDescriptor(handle, &gemm, matrix, matrix, matrix),
            INFINI_STATUS_SUCCESS);
  infiniopDestroyTensorDescriptor(matrix);
  infiniopDestroyHandle(handle);

  size_t bytes = 0;
  void* workspace = nullptr;
  infiniopGetGemmWorkspaceSize(gemm, &bytes);
  ASSERT_EQ(infinirtMalloc(&workspace, bytes), INFINI_STATUS_SUCCESS);
  const std::array<float, 4> a = {1, 2, 3, 4};
  std::array<float, 4> c = {};
  infinirtMemcpy(c.data(), a.data(), sizeof(c), INFINIRT_MEMCPY_H2D);
  EXPECT_EQ(infiniopGemm(gemm, workspace, bytes, c.data(), a.data(), a.data(), 1, -1, nullptr),
            INFINI_STATUS_SUCCESS);
  EXPECT_THAT(c, testing::ElementsAre(6, 8, 12, 18));
  EXPECT_EQ(infiniopDestroyAddDescriptor(gemm), INFINI_STATUS_BAD_PARAM);
  EXPECT_EQ(infiniopDestroyGemmDescriptor(gemm), INFINI_STATUS_SUCCESS);
  EXPECT_EQ(infinirtFree(workspace), INFINI_STATUS_SUCCESS);
}

}  // namespace
