/**
 * Without these, Dawn hides subgroup matrices, and hides f16 on NVIDIA's Vulkan driver. They only list features. A
 * kernel that uses one must still pass the self-test.
 */
export const DAWN_FLAGS = ['enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia'];
