#pragma once

#include <map>

#include "hub/http.hpp"
#include "hub/settings.hpp"
#include "sparsp/hub.hpp"

namespace sparsp::hub {

struct ListedFile {
  std::uint64_t size = 0;
  std::string hash;
  bool is_large = false;
};

/// One commit of a repository on the hub, and its place in the cache.
class Repository {
 public:
  /// Asks the hub for the commit and its files.
  Repository(const Settings& settings, const Id& id, const PullCallbacks& callbacks);

  [[nodiscard]] const std::map<std::string, ListedFile>& files() const { return files_; }
  [[nodiscard]] std::filesystem::path snapshot() const { return folder_ / "snapshots" / commit_; }

  /// Brings listed files into the snapshot.
  void fetch(const std::vector<std::string>& paths);
  /// Points the revision's name at this commit.
  void publish() const;

 private:
  void check_cancelled() const;
  void with_retries(const std::string& what, int most_tries,
                    const std::function<void()>& attempt) const;
  [[nodiscard]] HttpResponse get(const std::string& url, HttpRequest request) const;
  [[nodiscard]] std::string get_text(std::string& url) const;
  void list_files();
  [[nodiscard]] bool has_blob(const ListedFile& file) const;
  void download(const std::string& path, const ListedFile& file);
  void receive(const std::string& path, const ListedFile& file,
               const std::filesystem::path& part) const;

  const Settings& settings_;
  const Id& id_;
  const PullCallbacks& callbacks_;
  std::filesystem::path folder_;
  std::string commit_;
  std::map<std::string, ListedFile> files_;
  PullProgress progress_;
};

}  // namespace sparsp::hub
