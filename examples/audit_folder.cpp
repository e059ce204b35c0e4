// Writes a manifest of a folder, and then audits the folder against it.
#include <hopsum/manifest.h>

#include <iostream>

namespace {

class Printer : public hopsum::ManifestListener {
  void on_finding(const hopsum::Finding& finding) override {
    std::cout << name_of(finding.status) << ": " << finding.name << '\n';
  }
  void on_failure(const std::string& name, const hopsum::Error& error) override {
    std::cerr << name << ": " << error.what() << '\n';
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string folder = argv[1], manifest = argv[2];
  try {
    hopsum::Session session;
    Printer printer;
    if (!hash_files(session, {.paths = {folder}, .recursive = true, .manifest = {{manifest}}}, printer).ok) return 1;
    const hopsum::Totals totals = audit_folder(session, {manifest, folder}, printer);
    std::cout << totals.count(hopsum::Status::kUnchanged) << " unchanged\n";
    return totals.ok ? 0 : 1;
  } catch (const hopsum::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
