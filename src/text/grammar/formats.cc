#include "text/grammar/formats.h"

#include <functional>
#include <map>
#include <string>

namespace deltafin::text::grammar {
namespace {

using Formats = std::map<std::string, StringFormat, std::less<>>;

// The pattern of an RFC 3339 date. Year 0 and leap seconds are left out, as many readers refuse
// them.
std::string Date() {
  return fmt::format(
      R"((([1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])-)"
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|(\d\d{0}|{0}00)-02-29))",
      "(0[48]|[2468][048]|[13579][26])");
}

std::string Time() {
  return fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
}

// The pattern of an ISO 8601 duration in whole units, any of which may be left out, as in PT1H30S.
std::string Duration() {
  return fmt::format("P({0}W|({0}Y({0}M)?({0}D)?|{0}M({0}D)?|{0}D)({1})?|{1})", R"(\d{1,9})",
                     fmt::format("T({0}H({0}M)?({0}S)?|{0}M({0}S)?|{0}S)", R"(\d{1,9})"));
}

std::string Ipv4() {
  return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

// An IPv6 address has eight groups: `::` stands for at least one, an IPv4 address for the last two.
std::string Ipv6() {
  constexpr std::string_view kGroup = "[0-9a-fA-F]{1,4}";
  std::string pattern = fmt::format("({0}:){{6}}({0}:{0}|{1})", kGroup, Ipv4());
  for (int before = 0; before <= 7; ++before) {
    const int after = 7 - before;
    pattern += before == 0 ? "|::(" : fmt::format("|({}:){{{}}}:(", kGroup, before);
    if (after >= 1) pattern += fmt::format("|({0}:){{0,{1}}}{0}", kGroup, after - 1);
    if (after >= 2) pattern += fmt::format("|({}:){{0,{}}}{}", kGroup, after - 2, Ipv4());
    pattern += ")";
  }
  return pattern;
}

// A subset of RFC 3986. Hosts and ports are kept to what URL parsers take too: no `--`, which could
// be bad Punycode, and no last label that could be read as a number.
std::string Uri() {
  constexpr std::string_view kCharacter = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
  constexpr std::string_view kPort =
      R"((\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))";
  const std::string host =
      fmt::format(R"((([a-zA-Z0-9]{0}\.)*[a-zA-Z]{0}|{1}))", "(-?[a-zA-Z0-9])*", Ipv4());
  return fmt::format(R"(([a-z][a-z0-9+.-]*://{1}(:{2})?|file:///{0}*|(data|mailto|tel|urn):{0}+))"
                     R"((/{0}*)*(\?({0}|[/?])*)?(#({0}|[/?])*)?)",
                     kCharacter, host, kPort);
}

Formats CompileFormats() {
  constexpr std::string_view kLabel = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  constexpr std::string_view kAtom = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  WorkBudget budget;
  const auto whole = [&](const std::string& pattern) {
    return CompilePattern(fmt::format("^({})$", pattern), budget);
  };
  Formats formats;
  formats["date"] = {whole(Date())};
  formats["time"] = {whole(Time())};
  formats["date-time"] = {whole(fmt::format("{}T{}", Date(), Time()))};
  formats["duration"] = {whole(Duration())};
  formats["hostname"] = {whole(fmt::format(R"({0}(\.{0})*)", kLabel)), 253};
  formats["email"] = {Intersect(whole(fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", kAtom, kLabel)),
                                whole("[^@]{1,64}@.*"), budget),
                      254};
  formats["ipv4"] = {whole(Ipv4())};
  formats["ipv6"] = {whole(Ipv6())};
  formats["uri"] = {whole(Uri())};
  formats["uuid"] = {whole(fmt::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", "[0-9a-fA-F]"))};
  formats["uuid4"] = {
      whole(fmt::format("{0}{{8}}-{0}{{4}}-4{0}{{3}}-[89abAB]{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]"))};
  return formats;
}

}  // namespace

const StringFormat* FindFormat(std::string_view name) {
  static const Formats formats = CompileFormats();
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

}  // namespace deltafin::text::grammar
