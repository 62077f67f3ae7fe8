#include "hub/repository.hpp"

#include <fstream>
#include <thread>
#include <tuple>

#include "platform/descriptors.hpp"
#include "platform/mapped_file.hpp"
#include "platform/pending_file.hpp"
#include "support/json.hpp"
#include "support/numbers.hpp"

namespace sparsp::hub {
namespace {

namespace fs = std::filesystem;

/// Without a network, the cache should answer soon. A download that has begun is worth a minute.
constexpr int kTriesToList = 5;
constexpr int kTriesToDownload = 9;
constexpr std::size_t kLongestAnswer = std::size_t{64} << 20U;
constexpr int kMostPages = 1000;
constexpr std::chrono::milliseconds kNap(50);

std::string escaped(std::string_view text, std::string_view kept = "") {
  std::string result;
  for (const char c : text) {
    const bool is_plain = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') ||
                          c == '-' || c == '_' || c == '.';
    result += is_plain || kept.find(c) != std::string_view::npos
                  ? std::string(1, c)
                  : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return result;
}

std::uint64_t size_on_disk(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot make {}: {}; set HF_HOME to a folder that can be written",
          folder.string(), error.message());
}

}  // namespace

Repository::Repository(const Settings& settings, const Id& id, const PullCallbacks& callbacks)
    : settings_(settings), id_(id), callbacks_(callbacks), folder_(settings.cache / id.folder()) {
  std::string url = fmt::format("{}/api/models/{}/revision/{}", settings.endpoint,
                                escaped(id.repository, "/"), escaped(id.revision));
  const std::string origin = "the hub's description of " + id.repository;
  const Json description = parse_json(get_text(url), origin);
  commit_ = interpret_json(origin, [&] { return description.at("sha").get<std::string>(); });
  require(is_hash(commit_, 40), "{} names no commit", origin);
  list_files();
}

void Repository::check_cancelled() const {
  if (callbacks_.should_cancel && callbacks_.should_cancel()) throw Cancelled();
}

void Repository::with_retries(const std::string& what, int most_tries,
                              const std::function<void()>& attempt) const {
  constexpr double kLongestWaitSeconds = 300;
  for (int tries = 1;; ++tries) {
    try {
      attempt();
      return;
    } catch (const PassingFailure& failure) {
      if (tries == most_tries)
        throw Unreachable(fmt::format("cannot get {} from {} in {} tries: {}", what,
                                      settings_.endpoint, most_tries, failure.what()));
      const double seconds =
          std::min(std::max(failure.wait_seconds, 0.125 * (1 << tries)), kLongestWaitSeconds);
      for (const Stopwatch waited; waited.seconds() < seconds; std::this_thread::sleep_for(kNap))
        check_cancelled();
    }
  }
}

HttpResponse Repository::get(const std::string& url, HttpRequest request) const {
  request.url = url;
  request.token = settings_.token;
  request.token_home = settings_.endpoint;
  request.timeout_seconds = settings_.timeout_seconds;
  request.on_tick = [this] { check_cancelled(); };
  const HttpResponse response = http_get(request);
  if (response.status == 401 || response.status == 403) {
    throw Unavailable(fmt::format(
        "the hub refuses {} ({}); check the name, and for a gated or private model accept its "
        "terms and {}",
        id_.repository, response.status,
        settings_.withholds_token ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" : "set HF_TOKEN"));
  }
  if (response.status == 404)
    throw Unavailable(
        fmt::format("the hub has no {} at revision {}", id_.repository, id_.revision));
  if (response.status / 100 != 2 && response.status != 416)
    throw Unreachable(fmt::format("the hub answered {} for {}", response.status, id_.repository));
  return response;
}

/// Replaces `url` by that of the next page, or empties it.
std::string Repository::get_text(std::string& url) const {
  std::string text;
  with_retries(id_.repository, kTriesToList, [&] {
    text.clear();
    url = get(url, {.on_body =
                        [&](std::uint64_t, std::string_view piece) {
                          require(text.size() < kLongestAnswer,
                                  "the hub's description of {} is too long", id_.repository);
                          text += piece;
                        }})
              .next_page;
  });
  return text;
}

void Repository::list_files() {
  const std::string origin = "the hub's list of " + id_.repository;
  std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true", settings_.endpoint,
                                escaped(id_.repository, "/"), commit_);
  for (int page = 0; !url.empty(); ++page) {
    require(page < kMostPages, "{} has no end", origin);
    const Json list = parse_json("{\"entries\": " + get_text(url) + "}", origin);
    interpret_json(origin, [&] {
      for (const Json& entry : list.at("entries")) {
        if (entry.at("type") != "file") continue;
        const std::string path = entry.at("path");
        const bool is_large = entry.value("lfs", Json()).is_object();
        const Json& blob = is_large ? entry.at("lfs") : entry;
        const ListedFile& file = files_[path] = {blob.at("size"), blob.at("oid"), is_large};
        require(is_plain_path(path), "{} holds the path \"{}\", which would leave the cache",
                origin, path);
        // A gated repository hides its hashes until its terms are accepted.
        require(
            is_hash(file.hash, is_large ? 64 : 40),
            "{} gives no hash for \"{}\"; if the model is gated, accept its terms and set HF_TOKEN",
            origin, path);
      }
    });
  }
}

bool Repository::has_blob(const ListedFile& file) const {
  std::error_code error;
  return fs::file_size(folder_ / "blobs" / file.hash, error) == file.size && !error;
}

void Repository::receive(const std::string& path, const ListedFile& file,
                         const fs::path& part) const {
  std::ofstream(part, std::ios::app).close();
  std::fstream stream(part, std::ios::in | std::ios::out | std::ios::binary);
  const auto require_written = [&] {
    if (!stream)
      throw std::runtime_error(fmt::format("cannot write {}: {}", part.string(),
                                           std::generic_category().message(errno)));
  };
  require_written();
  PullProgress progress = progress_;
  const auto on_body = [&](std::uint64_t offset, std::string_view piece) {
    if (offset + piece.size() > file.size) throw PassingFailure("the hub sent more than it listed");
    stream.seekp(static_cast<std::streamoff>(offset)) << piece << std::flush;
    require_written();
    progress.done_bytes = progress_.done_bytes + offset + piece.size();
    if (callbacks_.on_progress) callbacks_.on_progress(progress);
  };
  const std::string url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint,
                                      escaped(id_.repository, "/"), commit_, escaped(path, "/"));
  // A connection that breaks after it brought something costs no try.
  for (std::uint64_t had = size_on_disk(part); had < file.size; had = size_on_disk(part)) {
    try {
      std::ignore = get(url, {.first_byte = had, .on_body = on_body});
      return;
    } catch (const PassingFailure&) {
      if (size_on_disk(part) <= had) throw;
    }
  }
}

void Repository::download(const std::string& path, const ListedFile& file) {
  // The hub's own clients take the same lock.
  const fs::path lock_file = settings_.cache / ".locks" / id_.folder() / (file.hash + ".lock");
  make_folder(lock_file.parent_path());
  std::ofstream(lock_file, std::ios::app).close();
  const FileLock lock(lock_file, [this] {
    check_cancelled();
    return true;
  });
  if (has_blob(file)) return;
  const fs::path part = folder_ / "blobs" / (file.hash + ".incomplete");
  int damaged = 0;
  with_retries(path, kTriesToDownload, [&] {
    receive(path, file, part);
    if (hash_of(MappedFile(part).contents(), file.is_large, [this] { check_cancelled(); }) ==
        file.hash)
      return;
    fs::remove(part);
    // Waiting does not mend that.
    if (++damaged == kTriesToList)
      throw Unreachable(fmt::format("cannot get {} from {}: its checksum was wrong {} times", path,
                                    settings_.endpoint, damaged));
    throw PassingFailure("its checksum is wrong");
  });
  // Or a power cut could leave a file of the right name and size without its contents.
  sync_to_disk(part);
  fs::rename(part, folder_ / "blobs" / file.hash);
}

void Repository::fetch(const std::vector<std::string>& paths) {
  make_folder(folder_ / "blobs");
  progress_ = {};
  std::uint64_t begun = 0;
  for (const std::string& path : paths) {
    const ListedFile& file = files_.at(path);
    if (has_blob(file)) continue;
    progress_.total_bytes += file.size;
    begun += std::min(file.size, size_on_disk(folder_ / "blobs" / (file.hash + ".incomplete")));
  }
  const std::uint64_t room = fs::space(folder_).available;
  require(progress_.total_bytes - begun <= room,
          "{} needs {:.1f} GB more in {}, which has {:.1f} GB free; make room, or set HF_HOME",
          id_.repository, 1e-9 * static_cast<double>(progress_.total_bytes - begun),
          settings_.cache.string(), 1e-9 * static_cast<double>(room));
  for (const std::string& path : paths) {
    const ListedFile& file = files_.at(path);
    if (!has_blob(file)) {
      progress_.file = path;
      download(path, file);
      progress_.done_bytes += file.size;
    }
    const fs::path link = snapshot() / path;
    const fs::path blob = folder_ / "blobs" / file.hash;
    make_folder(link.parent_path());
    std::error_code error;
    if (fs::equivalent(link, blob, error)) continue;
    fs::remove(link, error);
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    if (error && error != std::errc::file_exists) fs::copy_file(blob, link);  // exFAT has no links
  }
}

void Repository::publish() const {
  if (id_.revision == commit_) return;
  const fs::path path = folder_ / "refs" / id_.revision;
  make_folder(path.parent_path());
  PendingFile reference(path);
  reference.write(commit_);
  reference.commit();
}

}  // namespace sparsp::hub
