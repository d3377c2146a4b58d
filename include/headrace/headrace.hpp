#pragma once

// The whole API. Start reading at engine.hpp.

#include "headrace/backend.hpp"
#include "headrace/device.hpp"
#include "headrace/draft_file.hpp"
#include "headrace/draft_folder.hpp"
#include "headrace/engine.hpp"
#include "headrace/file.hpp"
#include "headrace/kv_store.hpp"
#include "headrace/memory.hpp"
#include "headrace/operation.hpp"
#include "headrace/packing.hpp"
#include "headrace/range_list.hpp"
#include "headrace/receipt.hpp"
#include "headrace/request.hpp"
#include "headrace/result.hpp"
#include "headrace/settings.hpp"
#include "headrace/stats.hpp"
#include "headrace/units.hpp"
#include "headrace/version.hpp"
