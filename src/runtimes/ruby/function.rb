# frozen_string_literal: true

require_relative "answers"
require_relative "context"

module FissionConsole
  # The calling rules: loads a user's handler, and answers calls with it.
  class Function
    # @param config [Hash]
    # @param root [String] the folder with the user's files
    def initialize(config, root)
      @root = root
      ENV.update(config["env"] || {})
      Dir.chdir(root)
      extend_load_path
      @handler = load_handler(config["file"], config["symbol"])
    rescue Exception => e
      @load_failure = Answers.from_error(e, root)
    end

    # @param call [Hash] the call frame's head
    # @param body [String]
    # @return [Array(Hash, String)] the answer's head and body
    def call(call, body)
      return @load_failure if @load_failure

      result = @handler.arity.positive? ? @handler.call(Context.new(call, body)) : @handler.call
      answer = Answers.from_result(result)
      limit = call["max_response_bytes"]
      raise HandlerError, "the response is over the limit of #{limit} bytes" if limit && answer[1].bytesize > limit

      answer
    rescue Exception => e
      Answers.from_error(e, @root)
    end

    private

    # @return [void]
    def extend_load_path
      gems = Dir.glob("vendor/bundle/ruby/*/{extensions/*/*/*,gems/*/lib}")
      $LOAD_PATH.unshift(*gems.map { |folder| File.join(@root, folder) })
      $LOAD_PATH.push(@root, File.join(@root, "lib"))
    end

    # Loads every file, as Fission does. The entrypoint's own method wins over a later namesake.
    # @return [Method]
    def load_handler(entry, symbol)
      raise HandlerError, "the entrypoint's file #{entry} is missing" unless File.file?(entry)

      handler = nil
      (Dir.glob("**/*.rb").grep_v(%r{\A(vendor|0-console)/}) | [entry]).each do |file|
        require File.join(@root, file)
        handler = find_method(symbol) if file == entry
      end
      handler || find_method(symbol) or raise HandlerError, "#{entry} does not define a method named #{symbol}"
    end

    # @return [Method, nil]
    def find_method(symbol)
      main = TOPLEVEL_BINDING.receiver
      found = main.method(symbol) if main.respond_to?(symbol, true)
      found if found&.source_location
    end
  end
end
