// One library that stands for many builds: the word in the file `edition` beside it says how its candidate behaves.
#include <dlfcn.h>
#include <fusekit/driver.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

namespace {

using namespace fusekit::app;
using namespace std::chrono_literals;

std::filesystem::path beside_this_library(const char* name) {
  Dl_info library{};
  ::dladdr(reinterpret_cast<const void*>(&beside_this_library), &library);
  return std::filesystem::path(library.dli_fname).replace_filename(name);
}

/// Each process takes the first word that is left, and the last word stays.
std::string take_edition() {
  std::ifstream file(beside_this_library("edition"));
  std::string word;
  std::string rest;
  std::getline(file >> word >> std::ws, rest);
  if (!rest.empty()) std::ofstream(beside_this_library("edition")) << rest;
  return word;
}

const std::string kEdition = take_edition();

Tensors negated(const Tensors& in) { return {in[0].neg()}; }

Problem describe(const fusekit::config::Case& item, c10::Device /*device*/) {
  const Function mine = [calls = 0](const Tensors& in) mutable {
    constexpr int kWithinTheRounds = 12;
    if (kEdition == "crashing" && ++calls > kWithinTheRounds) std::abort();
    if (kEdition == "greedy") throw std::bad_alloc();
    std::this_thread::sleep_for(kEdition == "slow" ? 30ms : 3ms);
    return kEdition == "wrong" ? Tensors{in[0].clone()} : negated(in);
  };
  const Operand vector{.shape = {item.params.integer("size")}};
  return {.inputs = {vector.as("x")},
          .outputs = {vector.as("y")},
          .providers = {{"mine", mine}, baseline("torch", negated)},
          .reference = negated};
}

const RegisterWorkload kNap({{.name = "nap", .axes = {"size"}, .dtypes = {"fp32"}}, describe});
const RegisterWorkload kExtra(
    {{.name = kEdition == "extended" ? "extra" : "unused", .axes = {"size"}, .dtypes = {"fp32"}}, describe});

}  // namespace
