#include <iostream>

#include "cli/cli.h"
#include "log/log.h"

int main(int argc, char** argv) {
  return fusekit::app::execute({argv + 1, argv + argc}, std::cout, fusekit::logging::wants_color(stdout),
                               std::filesystem::read_symlink("/proc/self/exe"));
}
