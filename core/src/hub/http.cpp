#include "hub/http.hpp"

#include <curl/curl.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <span>

#include "platform/environment.hpp"
#include "support/strings.hpp"

namespace sparsp::hub {
namespace {

constexpr int kMostRedirects = 10;

/// Empty for an address that cannot be read.
std::string origin_of(const std::string& address) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, address.c_str(), 0) != CURLUE_OK) return {};
  std::string origin;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(url.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return {};
    origin += std::string(text) + " ";
    curl_free(text);
  }
  return origin;
}

/// One request, without following its redirect.
class Transfer {
 public:
  Transfer(const HttpRequest& request, const std::string& url) : request_(request) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, request.token_home.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_USERAGENT, "SparSP/" SPARSP_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, request.timeout_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, request.timeout_seconds);
    set(CURLOPT_BUFFERSIZE, 1L << 19U);
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const auto file = read_variable(name)) set(CURLOPT_CAINFO, file->c_str());
    }
    if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
    if (const std::string origin = origin_of(url);
        !request.token.empty() && !origin.empty() && origin == origin_of(request.token_home)) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
    set(CURLOPT_WRITEDATA, this);
    set(
        CURLOPT_WRITEFUNCTION, +[](char* data, std::size_t, std::size_t size, void* self) {
          auto* transfer = static_cast<Transfer*>(self);
          return transfer->guarded([&] { transfer->receive({data, size}); }) ? size : 0;
        });
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFODATA, this);
    set(
        CURLOPT_XFERINFOFUNCTION, +[](void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
          auto* transfer = static_cast<Transfer*>(self);
          return transfer->guarded(transfer->request_.on_tick) ? 0 : 1;
        });
  }

  void run() {
    const CURLcode result = curl_easy_perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_URL_MALFORMAT ||
        result == CURLE_PEER_FAILED_VERIFICATION)
      throw Unreachable(fmt::format("cannot use the hub at {}: {}", request_.token_home,
                                    curl_easy_strerror(result)));
    if (result != CURLE_OK) throw PassingFailure(curl_easy_strerror(result));
    if (status() == 408 || status() == 429 || status() >= 500)
      throw PassingFailure(fmt::format("the hub answered {}", status()), asked_wait_seconds());
  }

  [[nodiscard]] long status() const { return info<long>(CURLINFO_RESPONSE_CODE); }
  [[nodiscard]] const char* redirect() const { return info<char*>(CURLINFO_REDIRECT_URL); }

  [[nodiscard]] std::string next_page() const {
    curl_header* header = nullptr;
    if (curl_easy_header(handle_.get(), "Link", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
      return {};
    const std::string link = header->value;
    const std::size_t relation = link.find("rel=\"next\"");
    const std::size_t start = link.rfind('<', relation) + 1;
    return relation == std::string::npos ? "" : link.substr(start, link.find('>', start) - start);
  }

 private:
  /// The hub says when its limit starts afresh, as in `RateLimit: "api";r=0;t=55`.
  [[nodiscard]] double asked_wait_seconds() const {
    curl_header* header = nullptr;
    if (status() == 429 &&
        curl_easy_header(handle_.get(), "RateLimit", 0, CURLH_HEADER, -1, &header) == CURLHE_OK) {
      for (std::string field : split(replace_all(header->value, " ", ""), ';')) {
        if (remove_prefix(field, "t=")) return parse_number<int>(field).value_or(0);
      }
    }
    return static_cast<double>(info<curl_off_t>(CURLINFO_RETRY_AFTER));
  }

  void set(CURLoption option, auto value) { curl_easy_setopt(handle_.get(), option, value); }

  template <typename Value>
  [[nodiscard]] Value info(CURLINFO name) const {
    Value value{};
    curl_easy_getinfo(handle_.get(), name, &value);
    return value;
  }

  /// Exceptions must not pass through the library.
  bool guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    return !thrown_;
  }

  void receive(std::string_view piece) {
    if (status() != 200 && status() != 206) return;
    request_.on_body((status() == 206 ? request_.first_byte : 0) + received_, piece);
    received_ += piece.size();
  }

  const HttpRequest& request_;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::uint64_t received_ = 0;
  std::exception_ptr thrown_;
};

}  // namespace

HttpResponse http_get(const HttpRequest& request) {
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Transfer transfer(request, url);
    transfer.run();
    if (transfer.redirect() == nullptr) return {transfer.status(), transfer.next_page()};
    url = transfer.redirect();
  }
  throw std::runtime_error(
      fmt::format("{} redirects more than {} times", request.url, kMostRedirects));
}

std::string hash_of(std::string_view contents, bool is_large,
                    const std::function<void()>& on_tick) {
  constexpr std::size_t kAtOnce = std::size_t{64} << 20U;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (!context || EVP_DigestInit(context.get(), is_large ? EVP_sha256() : EVP_sha1()) != 1)
    throw std::runtime_error("OpenSSL cannot make the hashes that downloads are checked by");
  const std::string header = fmt::format("blob {}", contents.size());
  if (!is_large) EVP_DigestUpdate(context.get(), header.c_str(), header.size() + 1);
  for (std::size_t done = 0; done < contents.size(); done += kAtOnce) {
    on_tick();
    EVP_DigestUpdate(context.get(), contents.data() + done,
                     std::min(kAtOnce, contents.size() - done));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal(context.get(), digest.data(), &length);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(length), ""));
}

}  // namespace sparsp::hub
