#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace ranksieve {

// Uninitialised scratch space on a cache-line boundary, so that no vector load straddles two lines.
template <class T>
class AlignedBuffer {
 public:
  // Room for `count` values. Growing discards the contents.
  T* reserve(size_t count) {
    if (count > capacity_) {
      data_.reset(static_cast<T*>(::operator new(count * sizeof(T), kAlignment)));
      capacity_ = count;
    }
    return data();
  }

  T* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<T, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace ranksieve
