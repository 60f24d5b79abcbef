#include "run/worker/protocol.h"

#include <sys/mman.h>

#include <cerrno>

#include "results/json_format.h"

namespace fusekit::app {
namespace {

constexpr const char* kOrigin = "a worker's message";

std::string flag_text(bool flag) { return flag ? "yes" : ""; }

}  // namespace

std::shared_ptr<Pulse> map_pulse(int descriptor) {
  void* memory = ::mmap(nullptr, sizeof(Pulse), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) results::throw_file_error("share memory with", "a worker", errno);
  return {static_cast<Pulse*>(memory), [](Pulse* pulse) { ::munmap(pulse, sizeof(Pulse)); }};
}

std::string encode(const config::Case& item) {
  results::Row row = blank_row(item, Timing::kHost);
  row.provider = "none";
  Message fields = {results::to_json(row)};
  for (const auto& [name, op, role, repeatable] : item.providers) {
    fields.push_back(pack({name, op, flag_text(role == Role::kBaseline), flag_text(repeatable)}));
  }
  return pack(fields);
}

config::Case decode_case(const std::string& bytes) {
  const Message fields = unpack(bytes);
  const results::Row row = results::parse_row(fields.at(0), kOrigin);
  config::Case item{row.op, row.params, row.dtype, row.pass, row.label};
  for (const std::string& field : std::span(fields).subspan(1)) {
    const Message parts = unpack(field);
    const Role role = parts.at(2).empty() ? Role::kCandidate : Role::kBaseline;
    item.providers.push_back({parts.at(0), parts.at(1), role, !parts.at(3).empty()});
  }
  return item;
}

std::string encode(const Job& job) {
  Message fields = {job.name, job.config};
  for (const config::Case& item : job.cases) fields.push_back(encode(item));
  return pack(fields);
}

Job decode_job(const std::string& bytes) {
  const Message fields = unpack(bytes);
  Job job{fields.at(0), fields.at(1), {}};
  for (const std::string& field : std::span(fields).subspan(2)) job.cases.push_back(decode_case(field));
  return job;
}

std::string encode(const RunSettings& settings) {
  Message fields = {to_string(settings.timing), flag_text(settings.check_only), encode(settings.ceilings)};
  for (const auto& [provider, reason] : settings.casualties) fields.insert(fields.end(), {provider, reason});
  return pack(fields);
}

RunSettings decode_settings(const std::string& bytes) {
  const Message fields = unpack(bytes);
  RunSettings settings{.timing = from_name<Timing>(kTimingNames, fields.at(0)),
                       .check_only = !fields.at(1).empty(),
                       .ceilings = decode_ceilings(fields.at(2))};
  for (std::size_t i = 3; i < fields.size(); i += 2) settings.casualties[fields[i]] = fields.at(i + 1);
  return settings;
}

std::string encode(const results::Ceilings& ceilings) {
  results::Meta meta;
  meta.ceilings = ceilings;
  return results::to_json(meta);
}

results::Ceilings decode_ceilings(const std::string& bytes) { return results::parse_meta(bytes, kOrigin).ceilings; }

Message rows_reply(const std::vector<results::Row>& rows) {
  Message reply = {"rows"};
  for (const results::Row& row : rows) reply.push_back(results::to_json(row));
  return reply;
}

std::vector<results::Row> decode_rows(const Message& reply) {
  std::vector<results::Row> rows;
  for (const std::string& field : std::span(reply).subspan(1)) rows.push_back(results::parse_row(field, kOrigin));
  return rows;
}

}  // namespace fusekit::app
