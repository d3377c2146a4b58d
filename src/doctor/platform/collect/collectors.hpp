#pragma once

#include "doctor/frame/collector.hpp"

/// The steps of the platform's collectors.
namespace headrace::doctor::platform {

void collect_host(const Host& host, const Brief& brief, Facts& facts);
void collect_software(const Host& host, const Brief& brief, Facts& facts);
void collect_tool_versions(const Host& host, const Brief& brief, Facts& facts);
void collect_routes(const Host& host, const Brief& brief, Facts& facts);
void collect_nvidia_fs(const Host& host, const Brief& brief, Facts& facts);
void collect_cufile(const Host& host, const Brief& brief, Facts& facts);
void collect_pci(const Host& host, const Brief& brief, Facts& facts);
void collect_mounts(const Host& host, const Brief& brief, Facts& facts);
void collect_blocks(const Host& host, const Brief& brief, Facts& facts);
void collect_file(const Host& host, const Brief& brief, Facts& facts);
void collect_engine(const Host& host, const Brief& brief, Facts& facts);

}  // namespace headrace::doctor::platform
