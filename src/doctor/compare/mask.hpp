#pragma once

#include <span>
#include <string>
#include <string_view>

#include "doctor/frame/bundle.hpp"

namespace headrace::doctor {

/// Replaces host names, serial numbers, paths, and IP, MAC, GUID, UUID and NQN addresses wherever they occur.
///
/// One key gives one stand-in for each, so the bundle is judged as before and can be compared with later ones. A
/// stand-in has the form of what it stands for, and IP addresses keep the prefixes that they share.
Bundle masked(const Bundle& bundle, std::string_view key);
/// The same in place, where a name that one of them tells is replaced in all.
void mask_together(std::span<Bundle* const> bundles, std::string_view key);

/// What a masked report calls the file at this place among those given, from 0: "input 1".
std::string masked_input_name(size_t index);

/// The machine's id, which no bundle holds, or else a random key.
std::string masking_key();

}  // namespace headrace::doctor
