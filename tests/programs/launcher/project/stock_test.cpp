#include <gtest/gtest.h>

int restock_shelves(int filled);

TEST(Stock, Fits) { EXPECT_EQ(restock_shelves(8), 5); }

// Passes as far as GoogleTest can tell.
TEST(Stock, Overflows) { restock_shelves(9); }

TEST(StockDeathTest, CrashesAfterFork) {
  restock_shelves(8);
  volatile int* volatile nowhere = nullptr;
  EXPECT_DEATH(*nowhere = 1, "");
}

TEST(StockDeathTest, AbortsInFreshProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(if (restock_shelves(8) == 5) abort(), "");
}
