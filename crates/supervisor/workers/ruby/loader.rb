# frozen_string_literal: true

require_relative "project"

module FissionConsole
  # Loads a function's files. Fission loads them all, so its handlers need no `require`; here a script is left alone.
  class Loader
    MAX_LISTED = 10
    # A Package that an earlier release stored has code of ours in `0-console/`, which must not run.
    NOT_THE_USERS = %r{\A(vendor|0-console)/}
    STYLE_ADVICE = "set handler_style to app"

    # @param root [String] the working folder
    # @param entry [String] the entrypoint's file
    # @param symbol [String] the entrypoint's method
    def initialize(root, entry, symbol)
      raise HandlerError, "#{entry} is a Rack application's file: #{STYLE_ADVICE}" if entry.end_with?(".ru")

      @root = root
      @entry = entry
      @symbol = symbol
      @files = Dir.glob("**/*.rb").grep_v(NOT_THE_USERS).select { |file| File.file?(file) } | [entry]
      @skipped = @files.one? ? [] : unwanted
    end

    # The entrypoint's own method wins over a later namesake.
    # @return [Method]
    def load_handler
      handler = nil
      (@files - @skipped).each do |file|
        require File.join(@root, file)
        handler = find_method if file == @entry
      end
      handler || find_method or raise HandlerError, missing_method + application_advice
    ensure
      report_skipped
    end

    private

    # @return [Array<String>] the scripts, and the files that run code to define what nothing uses
    def unwanted
      require_relative "selection"
      @files - Selection.new(@files, @entry, @symbol).files
    end

    # @return [void]
    def report_skipped
      unloaded = @skipped.reject { |file| $LOADED_FEATURES.include?(File.join(@root, file)) }
      return if unloaded.empty?

      more = " and #{unloaded.size - MAX_LISTED} more" if unloaded.size > MAX_LISTED
      warn "Not loaded, because they run code and nothing has required them: " \
           "#{unloaded.first(MAX_LISTED).join(', ')}#{more}"
    end

    # @return [Method, nil]
    def find_method
      main = TOPLEVEL_BINDING.receiver
      found = main.method(@symbol) if main.respond_to?(@symbol, true)
      found if found&.source_location
    end

    # @return [String]
    def missing_method
      path = File.join(@root, @entry)
      names = Object.private_instance_methods(false) + Object.instance_methods(false)
      defined = names.select { |name| Object.instance_method(name).source_location&.first == path }.sort
      "#{@entry} does not define a method named #{@symbol}; it defines #{defined.empty? ? 'none' : defined.join(', ')}"
    end

    # @return [String]
    def application_advice
      own = Object.constants.select { |name| Object.const_source_location(name)&.first == File.join(@root, @entry) }
      name = [@symbol, *own, "Sinatra::Application"].find { |each| Project.constant(each.to_s).respond_to?(:call) }
      name ? ". If #{name} is a Rack application, #{STYLE_ADVICE}" : ""
    end
  end
end
