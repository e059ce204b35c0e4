#include "calls/rate_table.h"

#include "support/ascii.h"

namespace hopsum::server {

std::shared_ptr<const std::shared_ptr<ReadLimit>> RateTable::join(const std::string& asked) {
  const std::optional<uint64_t> rate = parse_unsigned(std::string_view(asked).substr(0, asked.find(' ')));
  if (!rate) refuse("hopsum-rate is a number of bytes a second, and then a space and a name");
  const std::lock_guard lock(mutex_);
  std::erase_if(limits_, [](const auto& each) { return each.second.expired(); });
  if (auto joined = limits_[asked].lock()) return joined;
  const std::shared_ptr<const std::shared_ptr<ReadLimit>> made(
      new std::shared_ptr(std::make_shared<ReadLimit>(engine_, *rate)), [](const std::shared_ptr<ReadLimit>* limit) {
        (*limit)->end();
        delete limit;
      });
  limits_[asked] = made;
  return made;
}

}  // namespace hopsum::server
