# frozen_string_literal: true

module FissionConsole
  # Loads a function's files. Fission loads them all, so its handlers need no `require`; here a script is left alone.
  class Loader
    MAX_LISTED = 10

    # @param root [String] the working folder
    # @param entry [String] the entrypoint's file
    # @param symbol [String] the entrypoint's method
    def initialize(root, entry, symbol)
      raise HandlerError, "the entrypoint's file #{entry} is missing" unless File.file?(entry)

      @root = root
      @entry = entry
      @symbol = symbol
      @files = Dir.glob("**/*.rb").grep_v(%r{\A(vendor|0-console)/}).select { |file| File.file?(file) } | [entry]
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
      handler || find_method or raise HandlerError, missing_method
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
  end
end
