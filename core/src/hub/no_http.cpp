#include "hub/http.hpp"

namespace sparsp::hub {
namespace {

[[noreturn]] void refuse() {
  throw Unavailable(
      "downloading needs libcurl and OpenSSL, which this build lacks; install them and rebuild");
}

}  // namespace

HttpResponse http_get(const HttpRequest& /*request*/) { refuse(); }

std::string hash_of(std::string_view /*contents*/, bool /*is_large*/,
                    const std::function<void()>& /*on_tick*/) {
  refuse();
}

}  // namespace sparsp::hub
