# The C operators, with InfiniCore's names and signatures. A row is
#
#   c_operator(Name header summary PARAMETER... [RUN SCALAR...] [CALLS function] [NO_WORKSPACE])
#
# It calls the function that is named like the header, or else in CALLS, and passes each parameter
# under its name. PRELUDE is text for the header.
#
#   input  >out  bias?  +values          A tensor that is read, is written, may be null, or is a
#                                        dense output that only the run passes
#   map:count                            A list of `count` int32 that only the run passes, or null
#   "int axis"                           A scalar of Create, or after RUN one of the run
#   "int* sizes -> shape = EXPRESSION"   One that is converted, with what adapter.h has
#   "size_t count ->"                    One that is not passed

# Functions of one element.
c_operator(Acos acos "The arc cosine." >out input)
c_operator(Asin asin "The arc sine." >out input)
c_operator(Asinh asinh "The inverse hyperbolic sine." >out input)
c_operator(Atanh atanh "The inverse hyperbolic tangent." >out input)
c_operator(Digamma digamma "The derivative of log(gamma(input))." >out input)
c_operator(Erf erf "The error function." >out input)
c_operator(Erfc erfc "1 - erf(input)." >out input)
c_operator(Erfinv erfinv "The inverse of the error function." >out input)
c_operator(Floor floor "Rounds down." >out input)
c_operator(Gelu gelu "input * (1 + erf(input / sqrt(2))) / 2." >out input)
c_operator(GeluTanh gelutanh "GELU in its tanh approximation." >out input CALLS gelu_tanh)
c_operator(HardSwish hardswish "input * clamp(input / 6 + 0.5, 0, 1)." >out input CALLS hard_swish)
c_operator(HardTanh hardtanh "Limits the input to a range." >out input "float min" "float max" CALLS clamp)
c_operator(Log10 log10 "The logarithm to base 10." >out input)
c_operator(Log1p log1p "log(1 + input)." >out input)
c_operator(MulScalar mul_scalar "input * alpha." >out input RUN "double alpha")
c_operator(Ones ones "Fills out with ones. The input is not read." >out input?)
c_operator(QuickGelu quickgelu "input * sigmoid(1.702 * input)." >out input CALLS quick_gelu)
c_operator(Reciprocal reciprocal "1 / input." >out input)
c_operator(Relu relu "max(input, 0)." >out input)
c_operator(Relu6 relu6 "clamp(input, 0, 6)." >out input)
c_operator(Selu selu "The scaled exponential linear unit." >out input)
c_operator(Sigmoid sigmoid "1 / (1 + exp(-input))." >out input)
c_operator(Silu silu "input * sigmoid(input)." >out input)
c_operator(Sinh sinh "The hyperbolic sine." >out input)
c_operator(Softplus softplus "log(1 + exp(beta * input)) / beta, or the input where beta * input is above the threshold."
  >out input "float beta" "float threshold" CALLS scaled_softplus)
c_operator(Softsign softsign "input / (1 + |input|)." >out input)
c_operator(Tan tan "The tangent." >out input)
c_operator(Tanh tanh "The hyperbolic tangent." >out input)
c_operator(Tanhshrink tanhshrink "input - tanh(input)." >out input)
c_operator(Zeros zeros "Fills out with zeros. The input is not read." >out input?)

# Functions of several elements, with broadcasting.
c_operator(Add add "input + other." >out input other)
c_operator(Addcmul addcmul "input + value * tensor1 * tensor2." >out input tensor1 tensor2 "float value")
c_operator(BitwiseRightShift bitwise_right_shift "input >> other, which keeps the sign." >out input other)
c_operator(Clip clip "min(max(input, min), max)." >out input min max CALLS clamp)
c_operator(Equal equal "input == other, as bool." >out input other)
c_operator(FloatPower float_power "input ** exponent, or ** scalar if that is null, computed in float64."
  >out input exponent? "float scalar")
c_operator(FloorDivide floor_divide "input / other, rounded down." >out input other)
c_operator(Fmin fmin "The smaller of the two, or the one that is not NaN." >out input other)
c_operator(Fmod fmod "The remainder with the sign of input." >out input other)
c_operator(Hypot hypot "sqrt(input^2 + other^2)." >out input other)
c_operator(Ldexp ldexp "input * 2^other." >out input other)
c_operator(Lerp lerp "input + weight * (end - input). scalar stands for a weight that is null."
  >out input end weight? "float scalar")
c_operator(LogAddExp logaddexp "log(exp(input) + exp(other))." >out input other)
c_operator(LogAddExp2 logaddexp2 "log2(2^input + 2^other)." >out input other)
c_operator(Mul mul "input * other." >out input other)
c_operator(Prelu prelu "input, or input * weight where it is negative. A list of weights is one per channel."
  >out input weight)
c_operator(Sub sub "input - other." >out input other)
c_operator(SwiGLU swiglu "input * silu(gate)." >out input gate)

# Along axes.
set(axes "size_t* dim -> dim = List<size_t>(dim, dim_size)" "size_t dim_size ->")
set(moments ${axes} "bool unbiased" "bool keepdim")
set(ranking "size_t k" "size_t dim" "bool largest" "bool sorted ->")
c_operator(All all "Whether no element is 0, over the axes, or over all if there are none."
  >out input ${axes} "bool keepdim" RUN ${axes} "bool keepdim")
c_operator(CausalSoftmax causal_softmax
  "For input [..., S, T], row i is the softmax of its first T - S + i + 1 elements, and then zeros." >out input)
c_operator(Diff diff "The differences of neighbours along an axis, taken n times." >out input "int dim" "int n")
c_operator(Histc histc "Counts the elements in equal bins. If min equals max, the range is the input's."
  >out input "int64_t bins" "double min" "double max")
c_operator(Kthvalue kthvalue "The k-th smallest element along an axis, counted from 1, and its index."
  >values >indices input "int k" "int dim" "int keepdim")
c_operator(LayerNorm layer_norm "Normalises the last axis. It also gives the result before weight and bias, and sqrt(variance + eps)."
  >out >standardized >deviation input weight bias? "float eps" CALLS layer_norm_with_statistics)
c_operator(LogCumSumExp logcumsumexp "log(sum(exp(input))) of the elements up to each one along an axis."
  >out input "int axis" "int exclusive" "int reverse")
c_operator(LogSoftmax log_softmax "The logarithm of the softmax. out may have another float type."
  >out input "int dim" CALLS log_softmax_to)
c_operator(LPNorm lp_norm "input / max(its p-norm along the axis, eps)." >out input "int axis" "int p" "float eps")
c_operator(RMSNorm rms_norm "input / sqrt(mean(input^2) + eps) * weight, over the last axis."
  >out input weight "float eps")
c_operator(Softmax softmax "exp(input), divided by its sum along an axis." >out input "int axis")
c_operator(Sum sum "The sum over the axes, or over all if there are none."
  >out input ${axes} "bool keepdim" RUN ${axes} "bool keepdim")
c_operator(TopK topk "The k largest or smallest elements along an axis, always in order, and their indices."
  >values >indices input ${ranking} RUN ${ranking})
c_operator(Var var "The variance over the axes, or over all if there are none." >out input ${moments} RUN ${moments})
c_operator(VarMean var_mean "The variance and the mean over the axes." >out >mean input ${moments} RUN ${moments})

# Moving elements.
c_operator(BroadcastTo broadcast_to "Repeats the input to fill out." >out input)
c_operator(Flipud flipud "Reverses the first axis." >out input)
c_operator(IndexAdd index_add "The input, with alpha times slice i of source added to its slice index[i]."
  >out input "int64_t dim" index source "float alpha")
c_operator(IndexCopy index_copy "The input, with slice i of source in place of its slice index[i]."
  >out input "int64_t dim" index source)
c_operator(Pad pad "As in PyTorch. pad is a list of int, and pad_size its size in bytes."
  >out input "void* pad -> pad = List<int>(pad, pad_size / sizeof(int))" "size_t pad_size ->" "const char* mode"
  "double value")
c_operator(Rearrange rearrange "Copies between two layouts of one shape and type." >out input CALLS copy NO_WORKSPACE)
c_operator(Scatter scatter "The input, with updates at the indices along an axis. A reduction of 1 adds, and 2 multiplies."
  >out input indices updates "int axis"
  "int reduction -> reduction = Pick(\"reduction\", reduction, {\"none\", \"add\", \"mul\"})")
c_operator(Take take "The elements of the flattened input at the indices." >out input indices)

# Products and distances.
c_operator(Addbmm addbmm "beta * input + alpha * the sum of the products batch1[i] @ batch2[i]."
  >out input batch1 batch2 "float alpha" "float beta")
c_operator(Addr addr "beta * input + alpha * the outer product." >out input vec1 vec2 "float beta" "float alpha")
c_operator(Cdist cdist "The p-norm of the difference of each pair of rows." >out input other "double p")
c_operator(Dist dist "The p-norm of input - other." >out input other "double p")
c_operator(Dot dot "The product of two vectors." >out x y)
c_operator(Gemm gemm
  "c = alpha * a @ b + beta * c. With beta = 0, c is never read. An input without a batch, or with one of 1, serves all of c."
  >c a b RUN "float alpha" "float beta")
c_operator(Inner inner "The products along the last axes." >out input other)
c_operator(Kron kron "The Kronecker product." >out input other)
c_operator(Logdet logdet "The logarithm of the determinant, which is NaN if that is negative." >out input)
c_operator(MatrixPower matrix_power "A whole power of square matrices." >out input "int n")
c_operator(Vander vander "The powers of each element as a row. 0 columns means as many as elements."
  >out input "int columns" "int increasing")

# Level 1 of BLAS. Scalars are tensors of one element.
c_operator(Asum asum "The sum of |x|." x >out)
c_operator(Axpy axpy "y += alpha * x." alpha x >y)
c_operator(BlasAmax blas_amax "The position of the largest |x|, counted from 1." x >out)
c_operator(BlasAmin blas_amin "The position of the smallest |x|, counted from 1." x >out)
c_operator(BlasCopy blas_copy "out = input." input >out CALLS copy)
c_operator(BlasDot blas_dot "The product of two vectors." x y >out CALLS dot)
c_operator(Nrm2 nrm2 "The Euclidean norm." x >out)
c_operator(Rot rot "Rotates each pair (x, y) by the cosine c and the sine s." >x >y c s)
c_operator(Rotg rotg "Finds the rotation that makes y zero." >x >y >c >s)
c_operator(Rotm rotm "Applies a modified Givens rotation." >x >y param)
c_operator(Rotmg rotmg "Finds the modified Givens rotation that makes y1 zero." >d1 >d2 >x1 y1 >param)
c_operator(Scal scal "x *= alpha." alpha >x)
c_operator(Swap swap "Exchanges x and y." >x >y)

# Images, as [batch, channels, ...].
c_operator(AdaptiveAvgPool1d adaptive_avg_pool1d "Averages the last axis to the size of out." >out input
  CALLS adaptive_avg_pool)
c_operator(AdaptiveAvgPool3D adaptive_avg_pool3d "Averages the last three axes to a size."
  >out input "size_t* size -> size = List<size_t>(size, 3)" CALLS adaptive_avg_pool)
c_operator(AdaptiveMaxPool1d adaptive_max_pool1d "Takes maxima along the last axis, to a size."
  >out input "size_t size" CALLS adaptive_max_pool)
c_operator(AffineGrid affine_grid "The sampling grid [batch, height, width, 2] of affine maps [batch, 2, 3]."
  >out theta "uint8_t align_corners")
c_operator(AvgPool1d avg_pool1d "The mean of each window, whose padding counts. A stride of 0 is the kernel's size."
  >out input "size_t kernel" "size_t stride" "size_t padding" CALLS avg_pool)
c_operator(AvgPool3d avg_pool3d "The mean of each window, whose padding counts. Each list is three size_t, and the last two may be null."
  >out input "void* kernel -> kernel = List<size_t>(kernel, 3)" "void* stride -> stride = List<size_t>(stride, 3)"
  "void* padding -> padding = List<size_t>(padding, 3)" CALLS avg_pool)
c_operator(Conv conv "A convolution over n axes. Each list is n integers of 64 bits, or null."
  >out input weight bias? "void* pads -> pads = List<size_t>(pads, n)"
  "void* strides -> strides = List<ptrdiff_t>(strides, n)" "void* dilations -> dilations = List<size_t>(dilations, n)"
  "size_t n ->" CALLS symmetric_conv)
c_operator(Interpolate interpolate "Resamples to the size of out, in one of PyTorch's modes. size and scale_factor are not read."
  >out input "const char* mode" "void* size ->" "void* scale_factor ->" "int align_corners")
c_operator(PixelShuffle pixel_shuffle "Moves groups of channels into squares of pixels." >out input "int factor")
set(window "")
foreach(list kernel strides pads dilations)
  list(APPEND window "const int* ${list} -> ${list} = List<int>(${list}, SpatialAxes(input))")
endforeach()
c_operator(Unfold unfold "The patches, as [batch, channels * taps, windows]." >out input ${window})
c_operator(UpsampleBilinear upsample_bilinear "Interpolates linearly to the size of out." >out input "int align_corners")
c_operator(UpsampleNearest upsample_nearest "Repeats pixels to the size of out." >out input)

# Losses, as in PyTorch.
set(reduction "int reduction -> reduction = Reduction(reduction)")
set(reductions "A reduction of 0 keeps each loss, 1 gives their mean, and 2 their sum.")
c_operator(BCEWithLogits binary_cross_entropy_with_logits "The binary cross entropy of sigmoid(input)."
  >out input target weight? pos_weight? "infiniopReduction_t reduction -> reduction = Reduction(reduction)"
  PRELUDE "
typedef INFINI_C_ENUM(infiniopReduction_t){
    INFINIOP_REDUCTION_NONE = 0,
    INFINIOP_REDUCTION_MEAN = 1,
    INFINIOP_REDUCTION_SUM = 2} infiniopReduction_t;
")
c_operator(CrossEntropy cross_entropy "The loss of each row of logits, for its class." >out input target)
c_operator(GaussianNllLoss gaussian_nll_loss "The negative log likelihood under a normal distribution. ${reductions}"
  >out input target var "int full" "double eps" ${reduction})
c_operator(HingeEmbeddingLoss hinge_embedding_loss "The hinge loss for targets of 1 and -1. ${reductions}"
  >out input target "double margin" ${reduction})
c_operator(HuberLoss huber_loss "Huber's loss. ${reductions}" >out input target "float delta" ${reduction})
c_operator(MultiMarginLoss multi_margin_loss "The hinge loss over classes. ${reductions}"
  >out input target weight? "int p" "float margin" ${reduction})
c_operator(SmoothL1Loss smooth_l1_loss "The L1 loss, which is quadratic below beta. ${reductions}"
  >out input target "float beta" ${reduction})
c_operator(TripletMarginLoss triplet_margin_loss "The triplet loss in the p-norm. ${reductions}"
  >out anchor positive negative "float margin" "int p" "float eps" "int swap" ${reduction})
c_operator(TripletMarginWithDistanceLoss triplet_margin_with_distance_loss
  "The triplet loss in the Euclidean norm. ${reductions}"
  >out anchor positive negative "float margin" "int swap" ${reduction} CALLS triplet_margin_loss)

# Language models.
c_operator(AddRMSNorm add_rms_norm "residual_out = input + residual, and out is its RMS norm."
  >out >residual_out input residual weight "float eps")
c_operator(RoPE rope
  "Rotates pairs of elements of input [seq, heads, d] or [batch, seq, heads, d]. positions is [seq] or [batch, seq], and picks rows of the tables [n, d / 2]."
  >out input positions sin cos "infiniopRoPEAlgo_t algo -> interleaved = Pick(\"algo\", algo, {true, false})"
  PRELUDE "
typedef INFINI_C_ENUM(infiniopRoPEAlgo_t){
    INFINIOP_ROPE_ALGO_GPT_J = 0,    /* Pair j is (2j, 2j + 1). */
    INFINIOP_ROPE_ALGO_GPT_NEOX = 1, /* Pair j is (j, j + d / 2). */
    INFINIOP_ROPE_ALGO_COUNT = 2} infiniopRoPEAlgo_t;
")
c_operator(SiluAndMul silu_and_mul "silu(first half) * second half, along the last axis." >out input)
c_operator(Embedding embedding "The rows of weight at the indices in input." >out input weight NO_WORKSPACE)
c_operator(FusedFFN fused_ffn
  "An RMS norm, a linear layer whose gate comes first, SwiGLU, a second linear layer, and the residual. Weights are [out, in], or [in, out] where the sizes tell."
  >out input residual? norm_weight gate_up_weight down_weight "float eps")
c_operator(FusedGatedDeltaNetGating fused_gated_delta_net_gating
  "g = -exp(a_log) * softplus(a + dt_bias), and beta_out = sigmoid(b), in float32."
  >g >beta_out a_log a b dt_bias "float beta" "float threshold")
c_operator(MRoPE mrope
  "Rotates q and k [tokens, heads * head_size]. Each section of the pairs has its own row of positions [3, tokens]."
  >q_out >k_out q k cos sin positions "int head_size" "int rotary_dim" "int section_t" "int section_h" "int section_w"
  "bool interleaved")
c_operator(RandomSample random_sample "A token for the logits and a uniform random_val, as infini.ops.random_sample gives."
  >out logits RUN "float random_val" "float topp" "int topk" "float temperature")
c_operator(SelectLastTokenHidden select_last_token_hidden "The row of hidden before each offset but the first."
  >out hidden offsets NO_WORKSPACE)

# KV caches. Paged ones are [blocks, heads, block size, size].
c_operator(Attention attention
  "Writes k and v [heads, tokens, size] into the caches at pos, and attends causally. out is [tokens, heads, size]."
  >out q k v >k_cache >v_cache "size_t pos" CALLS append_and_attend)
c_operator(FlashAttention flash_attention
  "Attention for [batch, heads, tokens, size], over the first total_kv_len keys. The queries stand at the last of those."
  >out q k v total_kv_len "float scale" "char is_causal")
c_operator(KVCaching kv_caching "Writes k and v [batch, heads, tokens, size] into the caches, after each past length."
  >k_cache >v_cache k v past_kv_lengths)
c_operator(PagedAttention paged_attention "Attention for one query per sequence, over paged caches."
  >out q k_cache v_cache block_tables seq_lens alibi_slopes? "float scale")
c_operator(PagedAttentionPrefill paged_attention_prefill "Causal attention for each sequence's new tokens, over paged caches."
  >out q k_cache v_cache block_tables seq_lens cum_seq_lens_q alibi_slopes? "float scale")
c_operator(PagedCaching paged_caching "Writes each token of k and v into its slot. A negative slot is skipped."
  >k_cache >v_cache k v slot_mapping)

# Layers with a state, as infini.ops.causal_conv1d and gated_delta_rule.
set(state_indices initial_state_indices? final_state_indices?)
c_operator(CausalConv1d causal_conv1d "A depthwise convolution over each token and those before it."
  >out >conv_state >final_conv_state? input weight bias? cu_seqlens? ${state_indices})
c_operator(ChunkGatedDeltaRule chunk_gated_delta_rule "The gated delta rule along each sequence. chunk_size is not used."
  >out >initial_state >final_state? q k v g beta cu_seqlens? ${state_indices} "bool use_qk_l2norm" "size_t chunk_size ->"
  CALLS gated_delta_rule)
c_operator(RecurrentGatedDeltaRule recurrent_gated_delta_rule "The gated delta rule along each row of the batch."
  >out >initial_state >final_state? q k v g beta ${state_indices} "bool use_qk_l2norm" CALLS gated_delta_rule)

# Experts. weights is float32 [tokens, choices], best first. A bias affects only the choice.
set(activation
  "infiniopFusedMoeActivation_t activation -> activation = Pick(\"activation\", activation, {\"silu\", \"swiglu\", \"situglu\"})")
c_operator(FusedMoe fused_moe "The sum over each token's experts of scale * (w2 @ activation(w1 @ input + b1) + b2)."
  >out input experts scales w1 w2 b1? b2? ${activation}
  PRELUDE "
typedef INFINI_C_ENUM(infiniopFusedMoeActivation_t){
    INFINIOP_FUSED_MOE_ACT_SILU = 0,
    INFINIOP_FUSED_MOE_ACT_SWIGLU = 1, /* The gate comes first. */
    INFINIOP_FUSED_MOE_ACT_SITUGLU = 2} infiniopFusedMoeActivation_t;
")
c_operator(FusedMoeMxfp4 fused_moe_mxfp4 "As FusedMoe, for weights in MXFP4."
  >out input experts scales w1_packed w1_scales w2_packed w2_scales ${activation} PRELUDE "#include \"fused_moe.h\"
")
c_operator(MoeAlign moe_align "Lists the positions of topk_ids by expert, in whole blocks. The padding is always written."
  >sorted_token_ids >experts_ids >num_tokens_post_pad topk_ids expert_map:num_experts "size_t num_experts" "size_t block_size"
  RUN "int pad_sorted_token_ids ->" CALLS moe_align_block_size)
c_operator(MoeFusedDense moe_fused_dense "As FusedMoe with SwiGLU. It sorts the tokens itself, and does not read the last three tensors."
  >out input w1 w2 scales experts sorted_token_ids expert_ids num_tokens_post_padded)
c_operator(MoeFusedGate moe_fused_gate "Routes by sigmoids, within the best groups. Shared experts come last."
  >weights >indices logits bias "size_t groups" "size_t kept_groups" "size_t shared_experts" "float factor"
  "bool applies_factor")
c_operator(MoeSum moe_sum "Sums [tokens, choices, size] over the choices." >output input)
c_operator(MoeTopkSigmoid moe_topk_sigmoid "Routes by sigmoids." >weights >indices logits bias? "bool renormalize")
c_operator(MoeTopkSoftmax moe_topk_softmax "Routes by a softmax. A softcap other than 0 first bounds the logits."
  >weights >indices logits bias? "bool renormalize" "float softcap")
c_operator(Topkrouter topkrouter "Routes by sigmoids, within the best 4 of 8 groups. indices is int32."
  +weights +indices logits bias RUN "float factor" "size_t topk")
c_operator(Topksoftmax topksoftmax "Routes by a softmax. indices is int32."
  +weights +indices logits RUN "size_t topk" "int renormalize" CALLS moe_topk_softmax)

# Quantised formats.
c_operator(DequantizeAWQ dequantize_awq "Decodes AWQ's 4-bit weights [K, N / 8]." >out qweight scales zeros)
c_operator(DequantizeGPTQ dequantize_gptq "Decodes GPTQ's 4-bit weights [K / 8, N]." >out qweight scales zeros g_idx)
c_operator(I8Gemm int8_gemm "a @ b in exact int8, times a scale per row and one per column, plus a bias."
  >out bias? a a_scale b b_scale)
c_operator(LinearMxfp4 linear_mxfp4 "alpha * input @ weight.T + bias, for a weight in MXFP4."
  >out input packed scales bias? "float alpha")
c_operator(Mxfp4Dequantize mxfp4_dequantize "Decodes MXFP4, which has a power of two for each 32 values." >out packed scales)
c_operator(PerChannelQuantI8 quant/per_channel_quant_int8 "Quantises each row to int8, symmetrically if zero is null."
  >out >scale >zero? input)
c_operator(PerTensorDequantI8 dequant/per_tensor_dequant_int8 "input * scale. zero must be null." >out input scale zero?)
c_operator(PerTensorQuantI8 quant/per_tensor_quant_int8 "Quantises to int8. The scale is read if static, and else written. zero must be null."
  >out >scale >zero? input RUN "bool is_static")
