#include "doctor/compare/mask.hpp"
#include "doctor/damage.hpp"
#include "doctor/frame/text.hpp"
#include "doctor/machine.hpp"
#include "doctor/report/report.hpp"
#include "doctor/vocabulary.hpp"

namespace headrace::doctor {
namespace {

using testing::HasSubstr;
using testing::Not;

Report report_on(const std::vector<Bundle>& bundles, const Question& question = {}) {
  std::vector<Source> sources;
  sources.reserve(bundles.size());
  for (const Bundle& bundle : bundles) sources.push_back({"bundle", write_bundle(bundle)});
  return *examine_sources(sources, question);
}

Bundle server(const std::string& name, const char* time = "2026-01-05T09:00:00.000Z") {
  static const Facts facts = Machine().collect();
  Bundle bundle{.facts = facts, .taken = time};
  bundle.facts.thing("host", "host").set("name", name, Nature::identity);
  return bundle;
}

TEST(Bundles, NothingIsLostInOne) {
  Bundle bundle = server("a");
  bundle.path = "/data/\"a\"\n";
  bundle.options = {{"--require-peer", ""}};
  bundle.facts.thing("port", "a").count("errors", 3).count("errors", UINT64_MAX);
  bundle.facts.events.push_back({{"port", "a"}, "link-down", "12.5", 3.25, "it is down"});
  bundle.facts.miss({"what", "why", {"port", "a"}, true});
  bundle.facts.interval_s = 0.5;
  EXPECT_TRUE(*read_bundle(write_bundle(bundle)) == bundle);
}

TEST(Bundles, VersionOneStaysReadable) {
  const auto bundle = read_bundle(R"({"_headrace_doctor_bundle": 1, "from the future": 1, "things": [
      {"kind": "port", "name": "a", "settings": {"mtu": "9000"}, "counters": {"errors": [1, 4]}}]})");
  EXPECT_EQ(bundle->facts.find("port", "a")->rise("errors"), 3);
  EXPECT_EQ(bundle->facts.find("port", "a")->text("mtu"), "9000");
}

TEST(Bundles, ADamagedOrNewerOneIsRefused) {
  const std::string text = write_bundle(server("a"));
  EXPECT_THAT(read_bundle(text.substr(0, 500)).error().message, HasSubstr("cut off"));
  EXPECT_THAT(read_bundle(with(text, ":1,", ":2,")).error().message, HasSubstr("version 2"));
  EXPECT_FALSE(read_bundle(R"({"_headrace_doctor_bundle": 1, "things": 3})"));
  EXPECT_FALSE(read_bundle(R"({"_headrace_doctor_bundle": 1, "things": )" + std::string(100'000, '[') +
                           std::string(100'000, ']') + "}"));
  EXPECT_EQ(report_on({Bundle()}).diagnosis.verdict, Verdict::unknown);
}

TEST(Bundles, OneIsJudgedWithTheOptionsItWasTakenWith) {
  Bundle bundle{.facts = RecordedHost().collect()};
  EXPECT_EQ(report_on({bundle}).diagnosis.verdict, Verdict::healthy);
  bundle.options["--require-peer"] = "";
  EXPECT_EQ(report_on({bundle}).diagnosis.verdict, Verdict::fault);
}

TEST(Bundles, MaskingLeavesNoNameAndTheSameVerdict) {
  Bundle bundle = server("gpu7.example.org");
  bundle.path = "/data/secret plans/a";
  bundle.facts.merge(examine("filer9:/projects on /home/ann type nfs4 (rw,proto=rdma,addr=10.20.30.40)\n").facts);
  bundle.facts.thing("mount", "/data").set("data_mode", "writeback");
  bundle.facts.thing("drive", "a").set("serial", "S5XYZ77", Nature::identity).set("version", "1.11.1.6");
  bundle.facts.events.push_back({.text = "gpu7: S5XYZ77 at 10.20.30.40:4420, 2001:db8::77 and 0c:42:a1:b2:c3:d4 lost "
                                         "nqn.2019-08.org.corp:pool, guid 0x0c42a10300b2c3d4, on 0000:04:00.0."});
  const Report report = report_on({bundle}, {.masking_key = "key"});
  const std::string all = write_bundle(report.bundle) + as_html(report) + as_json(report);
  for (const char* secret : {"gpu7", "example", "secret", "plans", "filer9", "projects", "/ann", "10.20.30", "S5XYZ77",
                             "db8::", "b2:c3", "org.corp", "b2c3d4"}) {
    EXPECT_THAT(all, Not(HasSubstr(secret)));
  }
  EXPECT_THAT(report.bundle.facts.events.back().text, HasSubstr("0000:04:00.0"));
  EXPECT_EQ(report.bundle.facts.find("drive", "a")->text("version"), "1.11.1.6");
  EXPECT_EQ(report.diagnosis.findings.at(0).rule, "ext4.data-mode");
  EXPECT_EQ(report.diagnosis.verdict, Verdict::fault);
  EXPECT_EQ(report.chain.size(), report_on({bundle}).chain.size());
  EXPECT_TRUE(masked(bundle, "key") == masked(bundle, "key"));
  EXPECT_FALSE(masked(bundle, "key") == masked(bundle, "other"));
}

TEST(Bundles, MaskingCoversSourcesExportsAndServersInTheLog) {
  const Examined seen = examine(
      "be01/acmefs on /mnt/a type wekafs (rw)\n10.1.2.3/hidden on /mnt/b type wekafs (rw)\n"
      "tank/customer on /mnt/c type zfs (rw)\nnas:/etc/falcon on /usr/local/falcon type nfs4 (rw,proto=tcp)\n"
      "[ 50.1] nfs: server filer9.corp.test not responding, still trying\n[ 50.2] nfs: server vault OK\n"
      "[ 50.3] Lustre: zedfs-OST0001-osc-ffff01: Connection to zedfs-OST0001_UUID (at 10.1.2.3@o2ib) was lost\n");
  ASSERT_EQ(seen.facts.events.size(), 3);
  ASSERT_EQ(seen.facts.all("mount").size(), 4);
  const std::string all = write_bundle(masked({.facts = seen.facts}, "key"));
  for (const char* secret :
       {"be01", "acmefs", "hidden", "tank", "customer", "falcon", "filer9", "corp", "vault", "zedfs"}) {
    EXPECT_THAT(all, Not(HasSubstr(secret)));
  }
}

/// Every form of the masked report, and its bundle.
std::string masked_forms(const std::vector<Source>& sources, const std::string& path = "") {
  const Report report = *examine_sources(sources, {.path = path, .masking_key = "key"});
  return as_text(report, {.verbose = true}) + as_json(report) + as_prometheus(report) + as_html(report) +
         write_bundle(report.bundle);
}

std::string saved(const std::vector<Source>& sources) { return write_bundle(examine_sources(sources, {})->bundle); }

TEST(Masking, NoInputIsNamed) {
  const auto thrice = [](const std::string& text) { return text + text + text; };
  const std::string mount = "/dev/a on /a type ext4 (rw,data=journal)\n";
  const std::string nameless = saved({{"a", mount}});
  const std::string named = write_bundle(server("a"));
  for (const char* name : {"zebra.txt", "logs/zebra", "/etc/zebra", "/tmp/rack 7 of zebra in a.txt"}) {
    const std::vector<std::vector<Source>> cases = {{{name, ""}},
                                                    {{name, "what is this\n"}},
                                                    {{name, mount + "what is this\n"}},
                                                    {{name, "/dev/a on /a type ext4 (rw,da"}},
                                                    {{name, std::string(1'000'001, '\n')}},
                                                    {{name, thrice(named)}},
                                                    {{"a", named}, {name, nameless}},
                                                    {{name, thrice(nameless)}}};
    for (const std::vector<Source>& sources : cases) {
      SCOPED_TRACE(std::string(name) + ": " + sources.back().bytes.substr(0, 60));
      const Report plain = *examine_sources(sources, {});
      ASSERT_THAT(as_json(plain), HasSubstr("zebra"));
      const std::string forms = masked_forms(sources);
      EXPECT_FALSE(contains(forms, "zebra"));
      EXPECT_TRUE(contains(forms, "input " + std::to_string(sources.size())) || contains(forms, "bundle taken at"));
      EXPECT_EQ(examine_sources(sources, {.masking_key = "key"})->diagnosis.verdict, plain.diagnosis.verdict);
      if (plain.is_fleet) continue;
      EXPECT_FALSE(contains(masked_forms({{"a", saved(sources)}}), "zebra")) << "saved first, and masked later";
    }
  }
}

TEST(Masking, ANameThatOneInputTellsIsHiddenInTheOthers) {
  const Source host{"a", write_bundle(server("zebra.example.org"))};
  const Source log{"b", "[ 50.1] nvme nvme0: I/O 5 QID 1 timeout, aborting for zebra\n"};
  ASSERT_THAT(masked_forms({log}), HasSubstr("zebra"));
  EXPECT_FALSE(contains(masked_forms({host, log}), "zebra"));

  Bundle other = server("b");
  other.facts.miss({.what = "the RDMA bandwidth", .why = "zebra did not answer", .decisive = true});
  EXPECT_FALSE(contains(masked_forms({host, {"b", write_bundle(other)}}), "zebra"));
}

TEST(Masking, APathThatIsAskedOfAMaskedBundleIsHidden) {
  const Source source{"a", write_bundle(masked(server("a"), "key"))};
  EXPECT_FALSE(contains(masked_forms({source}, "/data/zebra"), "zebra"));
  EXPECT_EQ(examine_sources({&source, 1}, {.path = "/data/zebra", .masking_key = "key"})->chain.size(),
            report_on({server("a")}, {.path = "/data/zebra"}).chain.size());
}

TEST(Masking, APathWithSpacesIsHiddenInASentence) {
  EXPECT_FALSE(contains(masked_forms({{"a", "/dev/a /mnt/my\\040zebra ext4 rw 0 0\n"}}), "zebra"));
}

TEST(Masking, WhatASavedComparisonRemembersIsHidden) {
  Bundle monday = server("a");
  Bundle tuesday = server("a", "2026-01-06T09:00:00.000Z");
  monday.facts.thing("nvme-controller", "nvme7").set("serial", "zebra1", Nature::identity);
  tuesday.facts.thing("nvme-controller", "nvme7").set("serial", "zebra2", Nature::identity);
  monday.facts.thing("lustre-target", "zebrafs-OST0001");
  monday.facts.thing("mount", "/mnt/my zebra");
  const std::string comparison = write_bundle(report_on({monday, tuesday}).bundle);
  EXPECT_FALSE(contains(masked_forms({{"a", comparison}}), "zebra"));
}

TEST(Bundles, WhatANewerWriterAddedIsNeverHealthy) {
  EXPECT_EQ(read_bundle(write_bundle(server("a")))->writer, version());
  Bundle with_thing = server("a");
  with_thing.writer = "99.0.0";
  Bundle with_event = with_thing;
  with_thing.facts.thing("future", "x");
  with_event.facts.events.push_back({.subject = {"block", "md0"}, .what = "future"});
  for (const Bundle& bundle : {with_thing, with_event}) {
    const Report report = report_on({bundle});
    EXPECT_EQ(report.diagnosis.verdict, Verdict::unknown);
    EXPECT_THAT(report.bundle.facts.gaps.back().what, HasSubstr("future"));
    EXPECT_THAT(report.bundle.facts.gaps.back().why, HasSubstr("99.0.0"));
  }
}

TEST(Bundles, EveryDeclaredKindAndEventIsKnown) {
  Bundle bundle;
  for (const char* folder : {"frame", "fabric", "platform"}) {
    const std::string text = read_whole(HEADRACE_SOURCE_DIR "/src/doctor/" + std::string(folder) + "/kinds.hpp");
    bool in_events = false;
    for (const std::string_view line : lines_of(text)) {
      in_events = in_events || line.starts_with("namespace headrace::doctor::event");
      if (!line.starts_with("inline constexpr std::string_view")) continue;
      const std::string word(between(line, "\"", "\""));
      if (in_events) bundle.facts.events.push_back({.what = word});
      if (!in_events) bundle.facts.thing(word, "a");
    }
  }
  ASSERT_FALSE(bundle.facts.events.empty());
  doubt_unknown_words(bundle);
  EXPECT_TRUE(bundle.facts.gaps.empty()) << bundle.facts.gaps[0].what;
}

TEST(Bundles, OneThatIsSkippedIsNamed) {
  const Source three{"all", write_bundle(server("a")) + write_bundle(server("a")) + write_bundle(server("a"))};
  const Report report = *examine_sources({&three, 1}, {});
  EXPECT_EQ(report.diagnosis.verdict, Verdict::unknown);
  EXPECT_EQ(report.bundle.facts.gaps.back().what, "all:2");
}

TEST(Bundles, AFileThatOnlyMentionsOneIsNotPassedOver) {
  const Source sources[] = {{"a", write_bundle(server("a"))}, {"b", "$ grep '\"_headrace_doctor_bundle\"' b.json\n"}};
  const Report report = *examine_sources(sources, {});
  EXPECT_EQ(report.diagnosis.verdict, Verdict::unknown);
  EXPECT_THAT(report.bundle.facts.gaps, testing::Contains(testing::Field(&Gap::what, "b")));
}

TEST(Bundles, OneThatNamesNoHostGoesByItsFile) {
  const Source pasted{"switch.json", write_bundle({examine("/dev/a on /a type ext4 (rw,data=journal)\n").facts})};
  const Source with_host[] = {{"a.json", write_bundle(server("a"))}, pasted};
  EXPECT_THAT(examine_sources(with_host, {})->diagnosis.findings.at(0).cause, testing::StartsWith("switch.json: /a"));
  const Source with_another[] = {{"before.json", pasted.bytes}, pasted};
  EXPECT_FALSE(examine_sources(with_another, {})->is_fleet);
}

TEST(Bundles, MaskedAddressesKeepTheirSubnet) {
  Bundle bundle;
  bundle.facts.thing("a", "a").set("one", "10.1.2.3").set("two", "10.1.2.200").set("gid", "::ffff:10.1.2.3");
  const Bundle result = masked(bundle, "key");
  const Thing& thing = *result.facts.find("a", "a");
  const std::string_view one = thing.text("one");
  EXPECT_NE(one, thing.text("two"));
  EXPECT_TRUE(thing.text("two").starts_with(one.substr(0, one.rfind('.') + 1)));
  EXPECT_EQ(thing.text("gid"), "::ffff:" + std::string(one));
}

TEST(Bundles, TwoOfOneHostShowWhatChanged) {
  Bundle monday = server("a");
  Bundle tuesday = server("a", "2026-01-06T09:00:00.500Z");
  monday.facts.thing("nvme-controller", "nvme7");
  monday.facts.thing("mount", "/data").count("errors", 1);
  tuesday.facts.thing("mount", "/data").count("errors", 2);
  tuesday.facts.thing("host", "host").set("kernel", "6.9.0");
  const Report report = report_on({tuesday, monday});
  EXPECT_THAT(as_text(report, {}),
              testing::AllOf(HasSubstr("6.8.0 -> 6.9.0"), HasSubstr("nvme-controller nvme7 is gone")));
  EXPECT_EQ(report.bundle.facts.all("change").size(), 2);
  EXPECT_EQ(report.bundle.facts.interval_s, 86400.5);
  EXPECT_EQ(report.diagnosis.verdict, Verdict::fault);

  tuesday.facts.thing("host", "host").set("boot_id", "another");
  EXPECT_EQ(report_on({monday, tuesday}).bundle.facts.find("mount", "/data")->rise("errors"), std::nullopt);
}

TEST(Bundles, ManyHostsShowTheOddOneOut) {
  std::vector<Bundle> fleet = {server("a"), server("b"), server("c"), server("d")};
  for (Bundle& bundle : fleet)
    bundle.facts.thing("tcp-peer", "of " + std::string(bundle.facts.find("host", "host")->text("name")));
  EXPECT_EQ(report_on(fleet).diagnosis.verdict, Verdict::healthy);

  fleet[2].facts.thing("software", "nvidia-driver").set("version", "550.54.15");
  const Finding odd = report_on(fleet).diagnosis.findings.at(0);
  EXPECT_EQ(odd.cause, "c is the odd one out of 4 hosts");
  EXPECT_THAT(odd.evidence,
              testing::ElementsAre("software nvidia-driver: version is 550.54.15, and on most 570.86.15"));

  fleet[1].facts.thing("block", "md0").set("suspended", "1");
  EXPECT_THAT(report_on(fleet).diagnosis.findings.at(0).cause, testing::StartsWith("b: device-mapper"));
}

TEST(Bundles, TheyMayBePastedAndShareAPipe) {
  const Source fenced{"a", "```json\r\n" + with(write_bundle(server("a")), ",", ",\r\n") + "```\r\n"};
  EXPECT_EQ(examine_sources({&fenced, 1}, {})->diagnosis.verdict, Verdict::healthy);
  const Source prompted{"a", "root@a:~# cat a.json\n" + write_bundle(server("a")) + "root@a:~# "};
  EXPECT_EQ(examine_sources({&prompted, 1}, {})->diagnosis.verdict, Verdict::healthy);
  const Source pipe{"a", write_bundle(server("a")) + write_bundle(server("b")) + write_bundle(server("c"))};
  EXPECT_EQ(examine_sources({&pipe, 1}, {})->bundle.facts.all("member").size(), 3);
}

TEST(Reports, TextFromDevicesStaysText) {
  const std::string hostile = "/<script>\"'&\x1b[2J\n# x";
  Bundle bundle = server(hostile);
  bundle.path = hostile + "/a";
  bundle.facts.thing("mount", hostile)
      .set("type", "ext4")
      .set("option.data", "journal")
      .set("source", hostile)
      .count(hostile, 1);
  bundle.facts.events.push_back({.when = hostile, .text = hostile});
  bundle.facts.miss({hostile, hostile});
  const Report report = report_on({bundle});
  for (const std::string& form :
       {as_text(report, {.verbose = true}), as_json(report), as_prometheus(report), as_html(report)}) {
    EXPECT_THAT(form, HasSubstr("script"));
    EXPECT_THAT(form, Not(testing::AnyOf(HasSubstr("\x1b"), HasSubstr("\n# x"))));
  }
  EXPECT_THAT(as_html(report), Not(HasSubstr("<script")));
  EXPECT_THAT(as_prometheus(report), HasSubstr(R"(name="/<script>\"'&\\x1b[2J\\x0a# x")"));
}

TEST(Reports, TheCauseComesFirst) {
  Bundle bundle = server("a");
  bundle.facts.thing("run", "fio")
      .set("mode", "read")
      .set("depth", "1")
      .set("block_bytes", "4096")
      .set("latency_us", "900");
  bundle.facts.thing("block", "md0").set("missing_members", "1");
  const std::string text = as_text(report_on({bundle}), {});
  EXPECT_THAT(text, testing::StartsWith("warning: raid0 array md0 has lost a member\n  evidence"));
  EXPECT_THAT(text, HasSubstr("May follow from it\n  warning: 4 KiB reads"));
}

}  // namespace
}  // namespace headrace::doctor
