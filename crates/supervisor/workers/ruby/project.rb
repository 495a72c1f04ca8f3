# frozen_string_literal: true

require_relative "failure"

module FissionConsole
  # The user's files, and the process that they expect.
  module Project
    CONSTANT = /\A[[:upper:]][[:word:]]*(::[[:upper:]][[:word:]]*)*\z/

    # Sets the variables, the working folder and the load path.
    # @param config [Hash]
    # @param root [String] the folder with the user's files
    # @return [void]
    def self.enter(config, root)
      ENV.update(config["env"] || {})
      Dir.chdir(root)
      raise HandlerError, "the entrypoint's file #{config['file']} is missing" unless File.file?(config["file"])

      $LOAD_PATH.unshift(*vendored_gems.map { |folder| File.join(root, folder) }) unless defined?(Bundle)
      $LOAD_PATH.push(root, File.join(root, "lib"))
    end

    # Those that came installed, perhaps for another Ruby or with no Gemfile, so that Bundler would refuse them.
    # @return [Array<String>]
    def self.vendored_gems
      Dir.glob("vendor/bundle/ruby/*/extensions/*/*/*") +
        Dir.glob("vendor/bundle/ruby/*/gems/*").flat_map { |folder| require_paths(folder) }
    end

    # Reads the line that RubyGems keeps for this in an installed gemspec, which is quicker than running that.
    # @param folder [String] an installed gem's
    # @return [Array<String>]
    def self.require_paths(folder)
      gemspec = File.join(File.dirname(folder), "../specifications/#{File.basename(folder)}.gemspec")
      listed = File.read(gemspec, mode: "rb")[/^# stub: \S+ \S+ \S+ ([^\r\n]+)/, 1] if File.file?(gemspec)
      (listed || "lib").split("\0").map { |path| File.join(folder, path) }
    end
    private_class_method :vendored_gems, :require_paths

    # @param name [String] such as `Shop::App`
    # @return [Object, nil]
    def self.constant(name)
      Object.const_get(name) if name.match?(CONSTANT) && Object.const_defined?(name)
    end
  end
end
