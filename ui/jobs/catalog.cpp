#include "ui/jobs/catalog.hpp"

#include <QDir>
#include <QSet>

#include "sparsp/errors.hpp"
#include "sparsp/hub.hpp"
#include "ui/jobs/job.hpp"

namespace sparsp::ui {
namespace {

FoundWeights found_near(const QString& path) {
  return !path.isEmpty() && QFile::exists(path) ? find_weights(path_of(path)) : FoundWeights();
}

/// The row names the file already.
Offer lacking(Offer offer, const InvalidArgument& refusal) {
  offer.about = QString::fromUtf8(refusal.what()).replace(offer.path + " ", "It ");
  offer.is_lacking = true;
  return offer;
}

}  // namespace

QString name_of_model(const QString& path) {
  if (path.isEmpty()) return "Demo model";
  for (const HubModel& model : kHubModels) {
    if (path == model.id) return model.name;
  }
  const QFileInfo file(QDir::cleanPath(path));
  return file.isDir() ? file.dir().dirName() + "/" + file.fileName() : file.fileName();
}

std::vector<Offer> list_models(const Shelves& shelves) {
  QStringList paths = shelves.models;
  for (const auto& path : found_near(shelves.comfyui).models) paths << name_of_path(path);
  paths.removeDuplicates();
  std::vector<Offer> offers{{"", name_of_model(""), "A toy that needs no download"}};
  QSet<QString> second_experts;
  for (const QString& path : paths) {
    Offer offer{path, name_of_model(path)};
    try {
      const ModelInfo info = Model(path_of(path)).info();
      offer.about = QString::fromStdString(info.family) + ", in " + QFileInfo(path).path();
      second_experts << name_of_path(info.parts_found.second_expert);
      offers.push_back(offer);
    } catch (const InvalidArgument& refusal) {
      offers.push_back(lacking(offer, refusal));
    }
  }
  std::erase_if(offers, [&](const Offer& offer) {
    return !offer.path.isEmpty() && second_experts.contains(offer.path) &&
           !shelves.models.contains(offer.path);
  });
  std::ranges::stable_sort(offers, {}, &Offer::is_lacking);
  for (const HubModel& model : kHubModels) {
    offers.push_back({model.id, model.name,
                      needs_pull(model.id)
                          ? QString("A download of %1 GB from Hugging Face").arg(model.gigabytes)
                          : "Downloaded from Hugging Face"});
  }
  return offers;
}

std::vector<Offer> list_loras(const Shelves& shelves, const QString& model) {
  QStringList paths;
  for (const QString& place : {shelves.comfyui, model}) {
    for (const auto& path : found_near(place).loras) paths << name_of_path(path);
  }
  paths.removeDuplicates();
  std::vector<Offer> offers;
  for (const QString& path : paths) {
    const Offer offer{path, QFileInfo(path).fileName(), "In " + QFileInfo(path).path()};
    try {
      const std::optional<WeightFileInfo> info = inspect_weights(path_of(path));
      if (!info || !info->is_lora)
        throw InvalidArgument("It is no LoRA" + (info ? ", but " + info->contents : ""));
      offers.push_back(offer);
    } catch (const InvalidArgument& refusal) {
      offers.push_back(lacking(offer, refusal));
    }
  }
  return offers;
}

}  // namespace sparsp::ui
