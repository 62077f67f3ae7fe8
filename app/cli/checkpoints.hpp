#pragma once

#include <exception>

#include "commands.hpp"
#include "platform/name_claim.hpp"

namespace sparsp::cli {

/// Wraps the failure that is being handled, and says how to go on from it.
class Resumable : public std::runtime_error, public std::nested_exception {
 public:
  using std::runtime_error::runtime_error;
};

/// Makes the options those of the run that the file holds. False if it holds none.
bool take_saved_run(const std::filesystem::path& file, RunSettings& options);

/// Where one `generate` keeps its state.
class RunCheckpoint {
 public:
  /// Unless the options name it, it lies beside the output, under a name that no other run's has.
  /// Throws InvalidArgument if another process is using the one that they name.
  RunCheckpoint(const Job& job, const GenerateOptions& options);

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  void warn_of_earlier_run() const;
  /// Leaves a file that the user named otherwise.
  void remove_if_ours() const;
  /// In a handler: throws the failure on, as a Resumable if any work is saved.
  [[noreturn]] void rethrow_with_advice() const;

 private:
  [[nodiscard]] std::filesystem::path usual_name(int number) const;

  const GenerateOptions& options_;
  std::filesystem::path output_;
  std::filesystem::path file_;
  std::filesystem::path earlier_;
  std::optional<NameClaim> claim_;
  bool is_ours_ = false;
};

}  // namespace sparsp::cli
