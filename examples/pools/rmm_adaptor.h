// A resource adaptor for RMM, which tells cuvet what the resource beneath it hands out.
//
//   AnnotatingAdaptor resource{rmm::mr::pool_memory_resource{rmm::mr::cuda_memory_resource{}, 1 << 30}};
//   rmm::mr::set_current_device_resource(resource);
//
// It is written for an RMM whose resources are those of libcu++, such as 26.10. In an older one, put the same two
// calls into do_allocate and do_deallocate of a device_memory_resource.
#pragma once

#include <cuvet/annotate.h>

#include <cstddef>
#include <cuda/memory_resource>
#include <memory>
#include <utility>

class AnnotatingAdaptor {
  using Upstream = cuda::mr::any_resource<cuda::mr::device_accessible>;

 public:
  explicit AnnotatingAdaptor(Upstream upstream) : upstream_(std::make_shared<Upstream>(std::move(upstream))) {}

  void* allocate(cuda::stream_ref stream, size_t bytes, size_t alignment = kAlignment) {
    return handed_out(upstream_->allocate(stream, bytes, alignment), bytes);
  }
  void* allocate_sync(size_t bytes, size_t alignment = kAlignment) {
    return handed_out(upstream_->allocate_sync(bytes, alignment), bytes);
  }

  void deallocate(cuda::stream_ref stream, void* block, size_t bytes, size_t alignment = kAlignment) noexcept {
    cuvet_pool_free(upstream_.get(), block);
    upstream_->deallocate(stream, block, bytes, alignment);
  }
  void deallocate_sync(void* block, size_t bytes, size_t alignment = kAlignment) noexcept {
    cuvet_pool_free(upstream_.get(), block);
    upstream_->deallocate_sync(block, bytes, alignment);
  }

  bool operator==(const AnnotatingAdaptor& other) const { return upstream_ == other.upstream_; }
  bool operator!=(const AnnotatingAdaptor& other) const { return upstream_ != other.upstream_; }
  friend void get_property(const AnnotatingAdaptor&, cuda::mr::device_accessible) noexcept {}

 private:
  static constexpr size_t kAlignment = 256;

  void* handed_out(void* block, size_t bytes) {
    cuvet_pool_allocate(upstream_.get(), block, bytes);
    return block;
  }

  // RMM copies its resources, so what the copies share stands for the pool.
  std::shared_ptr<Upstream> upstream_;
};
