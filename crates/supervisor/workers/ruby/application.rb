# frozen_string_literal: true

require_relative "project"

module FissionConsole
  # Loads a Rack application, from a `config.ru` or as a file's constant.
  module Application
    # The worker uses these before it has a function.
    LOADED_GEMS = %w[io-wait json stringio].freeze

    class << self
      # @param path [String] the entrypoint's file
      # @param symbol [String] the constant's name, if it is no `config.ru`
      # @return [#call]
      def load(path, symbol)
        # Left unset, frameworks show traces to callers.
        ENV["RACK_ENV"] ||= "production"
        prepare_bundler
        app = path.end_with?(".ru") ? build(path) : find(path, symbol)
        return app if app.respond_to?(:call)

        raise HandlerError, "#{path} has no Rack application#{" named #{symbol}" unless symbol.empty?}: " \
                            "name a config.ru, or a constant that responds to call. " \
                            "For a handler, set handler_style to fission"
      end

      private

      # For an application that came with its gems, and runs `require "bundler/setup"`, as Rails does.
      # @return [void]
      def prepare_bundler
        return if defined?(Bundle) || !File.directory?("vendor/bundle")

        ENV["BUNDLE_PATH"] ||= File.expand_path("vendor/bundle")
        ENV["BUNDLE_WITHOUT"] ||= "development:test"
        # Bundler would refuse a lock file that has other versions of them.
        LOADED_GEMS.each { |name| Gem.loaded_specs.delete(name) }
      end

      # @return [Object]
      def build(path)
        require "rack"
        # Rack 2 adds the file's options.
        app, = Rack::Builder.parse_file(path)
        app
      end

      # @return [Object, nil]
      def find(path, symbol)
        require path
        Project.constant(symbol)
      end
    end
  end
end
