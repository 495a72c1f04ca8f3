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

      gems = Dir.glob("vendor/bundle/ruby/*/{extensions/*/*/*,gems/*/lib}")
      $LOAD_PATH.unshift(*gems.map { |folder| File.join(root, folder) })
      $LOAD_PATH.push(root, File.join(root, "lib"))
    end

    # @param name [String] such as `Shop::App`
    # @return [Object, nil]
    def self.constant(name)
      Object.const_get(name) if name.match?(CONSTANT) && Object.const_defined?(name)
    end
  end
end
