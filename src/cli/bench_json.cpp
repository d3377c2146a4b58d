#include "cli/bench_json.hpp"

#include "bench/report/lines.hpp"
#include "bench/traffic/walk.hpp"

namespace headrace::cli {
namespace {

template <typename Items, typename Convert>
Json::Array array_of(const Items& items, Convert convert) {
  Json::Array array;
  for (const auto& item : items) array.emplace_back(convert(item));
  return array;
}

Json::Array array_of(const auto& items) { return Json::Array(items.begin(), items.end()); }

Json::Object machine_json(const bench::MachineFacts& machine) {
  Json::Object json{{"processor", machine.processor}, {"cores", machine.cores}, {"kernel", machine.kernel}};
  if (!machine.file_system.empty()) json.emplace_back("file_system", machine.file_system);
  machine.gpu.empty() ? json.emplace_back("no_gpu_reason", machine.why_no_gpu) : json.emplace_back("gpu", machine.gpu);
  return json;
}

Json::Object check_json(const bench::Check& check) {
  return {{"against", check.against},
          {"ratio", check.ratio},
          {"needed", check.needed},
          {"stretch", check.stretch},
          {"met", check.met()}};
}

Json::Object standing_json(const bench::Standing& standing) {
  const bench::Showing& showing = standing.showing;
  Json::Object json{{"name", showing.name}};
  if (standing.verdict != bench::Verdict::none) json.emplace_back("verdict", to_string(standing.verdict));
  if (standing.verdict == bench::Verdict::failed) {
    json.emplace_back("failure", showing.failure);
    return json;
  }
  json.insert(json.end(), {{"median", standing.figure.median},
                           {"spread", standing.figure.spread},
                           {"samples", array_of(standing.figure.values)},
                           {"route", showing.method}});
  if (!showing.identity.empty()) json.emplace_back("library", showing.identity);
  if (!showing.failed_settings.empty()) json.emplace_back("failed_settings", array_of(showing.failed_settings));
  if (!standing.checks.empty()) json.emplace_back("checks", array_of(standing.checks, check_json));
  return json;
}

Json::Object row_json(const bench::RowResult& result) {
  const bench::Row& row = result.row;
  Json::Object json{{"name", row.name},
                    {"title", row.title},
                    {"unit", unit(row.metric)},
                    {"piece_bytes", row.workload.piece_bytes},
                    {"sample_bytes", row.workload.total_bytes},
                    {"contestants", array_of(result.standings, standing_json)}};
  if (!result.skipped.empty()) json.emplace_back("skipped", result.skipped);
  return json;
}

Json::Object tally_json(const bench::Tally& tally) {
  const auto at = [&](double share) { return tally.percentile_microseconds(share); };
  return {{"bytes", tally.bytes()},
          {"requests", tally.requests()},
          {"seconds", tally.seconds()},
          {"bytes_per_second", tally.bytes_per_second()},
          {"latency_us", Json::Object{{"mean", tally.mean_microseconds()},
                                      {"p50", at(0.5)},
                                      {"p90", at(0.9)},
                                      {"p99", at(0.99)},
                                      {"p99.9", at(0.999)},
                                      {"max", at(1)}}}};
}

Json::Object phase_json(const bench::Phase& phase) {
  Json::Object json = tally_json(phase.total());
  json.insert(json.end(), {{"cpu_seconds", phase.costs.cpu_seconds},
                           {"cpu_seconds_per_gb", phase.cpu_seconds_per_gb()},
                           {"route", phase.route},
                           {"jobs", array_of(phase.jobs, tally_json)}});
  if (phase.costs.storage_bytes) json.emplace_back("storage_bytes", *phase.costs.storage_bytes);
  return json;
}

Json::Object finish_json(const bench::Finish& finish, const bench::Limits& limits) {
  const bench::Run& run = finish.run;
  Json::Object json{{"name", finish.name}, {"ok", run.failure.empty()}};
  if (!run.failure.empty()) json.emplace_back("failure", run.failure);
  if (!run.identity.empty()) json.emplace_back("library", run.identity);
  if (run.phases.empty()) return json;
  std::ranges::move(phase_json(run.phases.front()), std::back_inserter(json));
  json.emplace_back("rounds", array_of(finish.rounds));
  const double speed = run.phases.front().total().bytes_per_second();
  for (const auto& [key, ceiling] :
       {std::pair("share_of_link", limits.link), std::pair("share_of_disk", limits.disk)}) {
    if (ceiling.bytes_per_second > 0) json.emplace_back(key, speed / ceiling.bytes_per_second);
  }
  if (run.phases.size() > 1) json.emplace_back("read_back", phase_json(run.phases.back()));
  return json;
}

Json::Object job_json(const bench::Traffic& traffic, const bench::Job& job) {
  return {{"name", job.name.str()},
          {"target", job.target.str()},
          {"files", job.files},
          {"offset_bytes", job.offset_bytes},
          {"size_bytes", job.size_bytes},
          {"threads", threads_of(traffic, job)},
          {"depth", depth_of(traffic, job)},
          {"device", to_string(reaches_gpu(traffic, job) ? Device::cuda(job.gpu) : Device::cpu())}};
}

Json::Object heat_json(const bench::Heat& heat, const bench::Limits& limits) {
  const bench::Traffic& traffic = heat.plan.traffic;
  const bench::SizeRange request = real_request_sizes(traffic, heat.plan.jobs);
  return {{"operation", operation_name(traffic, 0)},
          {"transfer", transfer_name(traffic.transfer)},
          {"request_bytes", Json::Object{{"min", request.min}, {"max", request.max}, {"step", request.step}}},
          {"cache", cache_name(traffic.cache())},
          {"verify", traffic.verify},
          {"jobs", array_of(heat.plan.jobs, [&](const bench::Job& job) { return job_json(traffic, job); })},
          {"results", array_of(heat.finishes, [&](const bench::Finish& one) { return finish_json(one, limits); })}};
}

Json::Object limits_json(const bench::Limits& limits) {
  Json::Object json;
  for (const auto& [key, ceiling] : {std::pair("link", limits.link), std::pair("disk", limits.disk)}) {
    if (ceiling.bytes_per_second > 0)
      json.emplace_back(key, Json::Object{{"bytes_per_second", ceiling.bytes_per_second}});
    if (!ceiling.why_not.empty()) json.emplace_back(key, Json::Object{{"not_measured", ceiling.why_not}});
  }
  return json;
}

}  // namespace

Json::Object to_json(const bench::Report& table) {
  return {{"machine", machine_json(table.machine)},
          {"file_bytes", table.file_bytes},
          {"rounds", table.rounds},
          {"rows", array_of(table.rows, row_json)}};
}

Json::Object to_json(const bench::Sweep& sweep) {
  return {{"machine", machine_json(sweep.machine)},
          {"limits", limits_json(sweep.limits)},
          {"runs", array_of(sweep.heats, [&](const bench::Heat& heat) { return heat_json(heat, sweep.limits); })}};
}

}  // namespace headrace::cli
