# frozen_string_literal: true

module FissionConsole
  # Activates a project's gems, before the worker has loaded any library that the project may have its own version of.
  module Bundle
    # @param root [String] the folder with the user's files
    # @return [void]
    def self.setup(root)
      ENV.delete("BUNDLE_APP_CONFIG")
      ENV["BUNDLE_GEMFILE"] = File.join(root, "Gemfile")
      before = $LOAD_PATH.dup
      installed = Gem::Specification.stubs.reject(&:default_gem?).uniq(&:name).to_h do |gem|
        [gem.name, gem.full_require_paths]
      end
      # It also sets the variables with which a child process gets the same gems.
      Dir.chdir(root) { require "bundler/setup" }
      # Bundler hides the machine's gems, and Rack and Puma are among them.
      others = installed.reject { |name, _| Gem.loaded_specs.key?(name) }.values.flatten
      $LOAD_PATH.replace(($LOAD_PATH - before) + before + others)
    end
  end
end
