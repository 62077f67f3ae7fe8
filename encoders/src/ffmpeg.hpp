#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavfilter/avfilter.h>
#include <libavformat/avformat.h>
}

#include <array>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

namespace sparsp::ffmpeg {

template <auto Free>
struct Freer {
  template <typename Object>
  void operator()(Object* object) const {
    Free(&object);
  }
};

template <typename Object, auto Free>
using Owned = std::unique_ptr<Object, Freer<Free>>;

using Packet = Owned<AVPacket, av_packet_free>;
using Picture = Owned<AVFrame, av_frame_free>;

/// With the prefix, FFmpeg takes no part of a name for a protocol.
inline std::string url_of(const std::filesystem::path& path) { return "file:" + path.string(); }

inline bool is_drained(int status) { return status == AVERROR(EAGAIN) || status == AVERROR_EOF; }

/// Passes on a status that is no error.
inline int check(int status, const std::string& doing) {
  if (status >= 0) return status;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
  av_strerror(status, reason.data(), reason.size());
  throw std::runtime_error("cannot " + doing + ": " + reason.data());
}

template <typename Object>
Object* allocated(Object* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

/// FFmpeg would print why an encoder that we only tried did not open.
inline void silence() { av_log_set_level(AV_LOG_QUIET); }

}  // namespace sparsp::ffmpeg
