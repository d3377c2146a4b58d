#include <random>

#include "doctor/damage.hpp"
#include "doctor/frame/bundle.hpp"
#include "doctor/outputs.hpp"
#include "doctor/paste/prompt.hpp"
#include "doctor/support.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace headrace::doctor {
namespace {

using testing::HasSubstr;

TEST(Paste, HarmChangesNoFact) {
  for (const std::string_view output : outputs::kAll) {
    const Examined clean = examine(output);
    EXPECT_EQ(clean.verdict, "healthy") << output;
    for (const auto& [harm, text] : damaged_copies(output)) {
      EXPECT_EQ(write_bundle({examine(text).facts}), write_bundle({clean.facts})) << harm << ":\n" << text;
    }
  }
}

TEST(Paste, Utf16ReadsLikeUtf8) {
  std::string wide = "\xff\xfe";
  for (const char letter : outputs::kLspci) wide += {letter, '\0'};
  EXPECT_TRUE(examine(wide).facts == examine(outputs::kLspci).facts);
}

TEST(Paste, AnyTwoOutputsNeedNoPromptBetweenThem) {
  for (const std::string_view first : outputs::kAll) {
    for (const std::string_view second : outputs::kAll) {
      if (first == second) continue;
      Facts apart = examine(first).facts;
      const Examined together = examine(std::string(first).append(second));
      EXPECT_EQ(together.verdict, "healthy") << first << second;
      apart.merge(examine(second).facts);
      EXPECT_EQ(together.facts.all().size(), apart.all().size()) << first << second;
    }
  }
}

TEST(Paste, LinesThatMailBrokeAreMended) {
  const Examined mount = examine(
      "/dev/nvme0n1p2 on /mnt/scratch/projects/training type "
      "ext4\n(rw,relatime,stripe=32,errors=remount-ro,data=writeback)\n");
  EXPECT_THAT(mount.alarms(), testing::ElementsAre("ext4.data-mode"));
  const std::string comment =
      with(outputs::kCufile, "Ours.", "This comment is long enough for a mail program to break\nit.");
  EXPECT_TRUE(examine(comment).facts == examine(outputs::kCufile).facts);
  EXPECT_EQ(examine(with(outputs::kGdsio, " Throughput", "\nThroughput")).only("run").number("latency_us"), 61.25);
}

TEST(Paste, WhatIsNotRecognisedIsNeverHealthy) {
  for (const char* text :
       {"", "\n\n", "all is well\n", "$ ibstat\n", "$ ibstat\nbash: ibstat: command not found\n", "{}", "\x01\xff"}) {
    EXPECT_EQ(examine(text).verdict, "unknown") << text;
  }
  for (const std::string_view output : outputs::kAll) {
    const Examined examined = examine(std::string(output) + "$ ./check\nSegmentation fault\n");
    EXPECT_EQ(examined.verdict, "unknown") << output;
    EXPECT_THAT(examined.facts.gaps.back().why, HasSubstr("Segmentation fault"));
    EXPECT_EQ(examine(std::string(output) + "Segmentation fault\n").verdict, "unknown") << output;
    EXPECT_EQ(examine(std::string(output) + "-bash: nvme: command not found\n").verdict, "unknown") << output;
  }
}

TEST(Paste, ALongStrayLineIsQuotedToAWholeCharacter) {
  const std::string start(59, 'x');
  EXPECT_THAT(examine(start + "éé\n").facts.gaps.at(0).why, testing::EndsWith(start + "...\""));
}

TEST(Paste, JsonThatIsClosedButBrokenIsNeverHealthy) {
  for (const char* text : {R"({"critical_warning":4,,"media_errors":0})", R"({"Subsystems":[{"NQN" "a"}]})",
                           R"([{"ifname":"rxe0","port":1 "state":"DOWN"}])", R"({"fio version": "fio-3.36",,})"}) {
    const Examined examined = examine(text);
    EXPECT_EQ(examined.verdict, "unknown") << text;
    EXPECT_THAT(examined.facts.gaps, testing::ElementsAre(testing::Field(&Gap::why, HasSubstr("JSON")))) << text;
  }
}

TEST(Paste, AFindingOutranksWhatIsNotRecognised) {
  EXPECT_EQ(examine("what is this\n/dev/a on /a type ext4 (rw,data=writeback)\n").verdict, "fault");
}

TEST(Paste, CutOffOutputIsSaidToBe) {
  const std::pair<std::string_view, const char*> cuts[] = {
      {outputs::kGdscheck, " GPU INFO"},    {outputs::kGdscheck, "ceeded"},    {outputs::kNvidiaFs, "Error"},
      {outputs::kGdsStats, " Write: bw"},   {outputs::kGdsio, " ops:"},        {outputs::kGdsioJob, "[near]"},
      {outputs::kFio, "     latency"},      {outputs::kCufile, "    \"max"},   {outputs::kLspci, "\t\tACSCtl"},
      {outputs::kLspci, "\t\tACSCap"},      {outputs::kTopology, "mlx5_0\tP"}, {outputs::kMount, ",data="},
      {outputs::kGdsStats, "PER_GPU POOL"}, {outputs::kTopology, "  NV#"},     {outputs::kLsmod, "nvidia_fs  "}};
  for (const auto& [output, mark] : cuts) {
    const Examined examined = examine(output.substr(0, output.find(mark)));
    ASSERT_EQ(examined.verdict, "unknown") << mark;
    EXPECT_THAT(examined.facts.gaps.back().why, HasSubstr("cut off")) << mark;
  }
}

TEST(Paste, PromptsAreToldFromComments) {
  for (const char* line :
       {"$ nvme list", "# nvme list", "ann@a:~$ nvme list", "[root@a ~]# nvme list", "a:~ # nvme list",
        "cumulus@leaf01:mgmt:~$ nvme list", "bash-5.1# nvme list", "host% nvme list"}) {
    EXPECT_EQ(command_at_prompt(line), "nvme list") << line;
  }
  for (const char* line :
       {"# Topology file: generated", "#bytes #iterations", "spare : 100%", "10.0.0.1@o2ib # up", "// a > b"}) {
    EXPECT_EQ(command_at_prompt(line), std::nullopt) << line;
  }
}

TEST(Paste, MutationsDoNoHarm) {
  std::mt19937 random(6);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<std::string> seeds(outputs::kAll.begin(), outputs::kAll.end());
  seeds.push_back(write_bundle({examine(outputs::kLspci).facts}));
  for (int round = 0; round < 300; ++round) {
    std::string text = seeds[random() % seeds.size()];
    for (int edit = 0; edit < 3; ++edit) {
      const std::string& other = seeds[random() % seeds.size()];
      text.replace(random() % text.size(), random() % 12, other.substr(random() % other.size(), 1 + random() % 40));
      text[random() % text.size()] = static_cast<char>(random());
    }
    EXPECT_EQ(LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(text.data()), text.size()), 0);
  }
}

}  // namespace
}  // namespace headrace::doctor
