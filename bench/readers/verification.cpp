// What it costs that reads verify their blocks. A store that this run has written needs no verifying, so its reads race
// those of an equal store that has been reopened.
#include "scratch_dir.hpp"
#include "signals.hpp"
#include "trial.hpp"

namespace readers {
namespace {

constexpr unsigned kTurns = 40;

template <class T>
void measure(const Settings& settings, Figures& figures) {
  const bench::ScratchDir scratch(settings.dir);
  const Records<T> records(settings.records);
  const auto written = records.load(scratch.path() / "written", settings.options());
  records.load(scratch.path() / "reopened", settings.options()).close();
  const auto reopened = Records<T>::Index::open(scratch.path() / "reopened", settings.options());

  // A tenth of the keys is never read, as in most stores.
  const std::size_t span = settings.records - settings.records / 10;
  const std::string name(Records<T>::kName);
  bench::Draws draws(1);
  std::array sides = {std::pair(&written, "/written"), std::pair(&reopened, "/reopened")};
  for (const auto& [index, side] : sides) {
    figures[name + "/first" + side] = Records<T>::get(*index, records.draw(draws, span / 10, span));
    static_cast<void>(Records<T>::get(*index, records.draw(draws, span, span)));
    index->scan({}, span, [](auto, auto) {});
  }
  for (unsigned turn = 0; turn < kTurns; ++turn, std::ranges::reverse(sides)) {
    for (const auto& [index, side] : sides) {
      figures[name + "/get" + side] += Records<T>::get(*index, records.draw(draws, span / 10, span)) / kTurns;
      figures[name + "/scan" + side] += Records<T>::scan(*index, records.draw(draws, span / 200 + 1, span)) / kTurns;
    }
    bench::throw_if_signalled();
  }
}

}  // namespace

void measure_verification(const Settings& settings, Figures& figures) {
  measure<std::uint64_t>(settings, figures);
  measure<std::string>(settings, figures);
}

}  // namespace readers
