#include "calls/rate_table.h"

#include "helpers/support.h"

namespace hopsum::test {
namespace {

TEST(RateTable, AClientsCallsShareALimitThatEndsWithTheLastOfThem) {
  Engine engine;
  server::RateTable table(engine);
  auto first = table.join("65536 one"), second = table.join("65536 one");
  const std::shared_ptr<ReadLimit> limit = *first;
  EXPECT_EQ(*second, limit);
  EXPECT_NE(*table.join("65536 other"), limit);
  first = nullptr;
  limit->wait_for(100);
  second = nullptr;
  EXPECT_THAT([&] { limit->wait_for(uint64_t{1} << 40); }, fails_with("cancelled"));
  EXPECT_NE(*table.join("65536 one"), limit);
  EXPECT_THAT([&] { table.join("fast"); }, fails_with("is a number of bytes"));
  EXPECT_THAT([&] { table.join("1 one"); }, fails_with("at least 64 KiB"));
}

}  // namespace
}  // namespace hopsum::test
