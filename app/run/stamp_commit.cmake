# Writes OUTPUT, a source file with the commit of SOURCE_DIR. It runs on every build, and leaves the file alone
# unless the answer has changed.

execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${SOURCE_DIR}
  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
execute_process(COMMAND git --no-optional-locks status --porcelain -- . ":(exclude)results"
  WORKING_DIRECTORY ${SOURCE_DIR} OUTPUT_VARIABLE changes ERROR_QUIET)

set(dirty false)
if(failed)
  set(commit unknown)
elseif(changes)
  set(dirty true)
endif()

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "run/build_info.h"

const char* const fusekit::app::kBuildCommit = "@commit@";
const bool fusekit::app::kBuildDirty = @dirty@;
]] @ONLY)
