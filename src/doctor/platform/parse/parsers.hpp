#pragma once

#include <string_view>

#include "doctor/frame/parser.hpp"

/// The platform's formats, and the parts of their parsers that collectors call.
namespace headrace::doctor::platform {

extern const Parser cmdline_parser;
extern const Parser cufile_parser;
extern const Parser fio_parser;
extern const Parser fio_json_parser;
extern const Parser gdscheck_parser;
extern const Parser gdsio_parser;
extern const Parser gdsio_config_parser;
extern const Parser gds_stats_parser;
extern const Parser lsmod_parser;
extern const Parser lspci_parser;
extern const Parser mount_parser;
extern const Parser nvidia_fs_parser;
extern const Parser ofed_parser;
extern const Parser topology_parser;

/// Sets the values of a cufile.json, or its error.
void read_cufile(std::string_view text, Thing& settings);
/// Sets the kernel's command line, and the parameters in it that matter.
void read_cmdline(std::string_view line, Facts& facts);
/// Whether a module has a part in storage, RDMA or the GPU.
bool is_module_of_interest(std::string_view name);

}  // namespace headrace::doctor::platform
