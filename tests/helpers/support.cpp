#include "helpers/support.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "helpers/reference.h"
#include "input/descriptor.h"

namespace hopsum::test {

Bytes pattern(size_t size) {
  Bytes bytes(size);
  for (size_t index = 0; index < size; ++index) bytes[index] = index % 251;
  return bytes;
}

Bytes random_bytes(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(size);
  for (size_t index = 0; index < size; index += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[index], &word, std::min<size_t>(8, size - index));
  }
  return bytes;
}

std::string hex(ByteView bytes) {
  std::ostringstream text;
  for (const uint8_t byte : bytes) text << std::hex << (byte >> 4) << (byte & 15);
  return text.str();
}

Bytes from_hex(std::string_view text) {
  Bytes bytes;
  for (size_t at = 0; at < text.size(); at += 2)
    bytes.push_back(std::stoi(std::string(text.substr(at, 2)), nullptr, 16));
  return bytes;
}

Bytes expected_digest(ByteView message, const Parameters& parameters) {
  return reference::hash(std::string(parameters.algorithm.name), copy_of(message), parameters.customization,
                         parameters.length, parameters.domain.value_or(0x1F));
}

bool KnownAnswer::matches(ByteView output) const {
  return output.size() == parameters.length && std::ranges::equal(output.last(output_end.size()), output_end);
}

std::vector<KnownAnswer> known_answers() {
  const auto decode = [](const std::string& text) {
    return text.starts_with("ptn:") ? pattern(std::stoul(text.substr(4))) : from_hex(text.substr(4));
  };
  std::vector<KnownAnswer> answers;
  for (const std::string& line : data_lines("known_answers.txt")) {
    std::string name, message, customization, output;
    unsigned domain = 0, skip = 0;
    std::istringstream(line) >> name >> message >> customization >> domain >> skip >> output;
    Parameters parameters{*find_algorithm(name), skip + output.size() / 2, decode(customization)};
    if (domain != 0) parameters.domain = domain;
    answers.push_back({line, decode(message), parameters, from_hex(output)});
  }
  return answers;
}

std::vector<std::string> data_lines(const std::string& name) {
  std::ifstream file(bin_directory() / "../share/hopsum/test-data" / name);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty() && line[0] != '#') lines.push_back(line);
  }
  if (lines.empty()) throw std::runtime_error("cannot read " + name);
  return lines;
}

std::filesystem::path bin_directory() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Scratch::Scratch() {
  // Not /tmp, which is often in memory, where no version is trusted.
  const char* chosen = std::getenv("TMPDIR");
  std::string name = std::string(chosen != nullptr ? chosen : "/var/tmp") + "/hopsum-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  root_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string Scratch::write(const std::string& name, ByteView content) const {
  std::filesystem::create_directories((root_ / name).parent_path());
  std::ofstream(root_ / name, std::ios::binary) << chars_of(content);
  return path(name);
}

std::string Scratch::overwrite(const std::string& name, uint64_t offset, ByteView content) const {
  std::fstream file(root_ / name, std::ios::binary | std::ios::in | std::ios::out);
  file.seekp(static_cast<std::streamoff>(offset)) << chars_of(content);
  return path(name);
}

std::string Scratch::read(const std::string& name) const {
  return (std::ostringstream() << std::ifstream(root_ / name, std::ios::binary).rdbuf()).str();
}

void evict(const std::string& path, size_t size) {
  const Descriptor file(check_system(open(path.c_str(), O_RDONLY)));
  fdatasync(file.get());
  posix_fadvise(file.get(), 0, static_cast<off_t>(size), POSIX_FADV_DONTNEED);
}

size_t cached_pages(const std::string& path) {
  const size_t size = std::filesystem::file_size(path);
  void* mapped = mmap(nullptr, size, PROT_READ, MAP_SHARED, Descriptor(open(path.c_str(), O_RDONLY)).get(), 0);
  Bytes pages((size + 4095) / 4096);
  check_system(mincore(mapped, size, pages.data()));
  munmap(mapped, size);
  return std::ranges::count_if(pages, [](uint8_t page) { return (page & 1) != 0; });
}

}  // namespace hopsum::test

#ifdef __SANITIZE_THREAD__
// An exception's reference count lives in the prebuilt libstdc++, where ThreadSanitizer cannot see it.
extern "C" const char* __tsan_default_suppressions() {
  return "race:exception_ptr::_M_release\nrace:std::runtime_error::~runtime_error\n";
}
#endif
