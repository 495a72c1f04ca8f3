# frozen_string_literal: true

require_relative "answers"
require_relative "context"
require_relative "loader"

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
      @handler = Loader.new(root, config["file"], config["symbol"]).load_handler
      @passing = context_passing
    rescue Exception => e
      @load_failure = Answers.from_error(e, root)
    end

    # @param call [Hash] the call frame's head
    # @param body [String]
    # @return [Array(Hash, String)] the answer's head and body
    def call(call, body)
      return @load_failure if @load_failure

      answer = Answers.from_result(invoke(Context.new(call, body)))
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

    # @return [Object] the handler's result
    def invoke(context)
      case @passing
      when :position then @handler.call(context)
      when :keyword then @handler.call(context: context)
      else @handler.call
      end
    end

    # @return [Symbol, nil] how the handler takes the context, if it does
    def context_passing
      kind, name = @handler.parameters.first
      return :position if %i[req rest].include?(kind) || (kind == :opt && for_context?(name))

      :keyword if @handler.parameters.any? { |parameter| parameter in [:key | :keyreq, :context] }
    end

    # Fission passes nothing for an optional parameter, so `name = "world"` is the handler's own.
    # @return [Boolean]
    def for_context?(name)
      return true if %i[context ctx].include?(name)

      file, line = @handler.source_location
      require_relative "tokens"
      File.file?(file) && Tokens.new(file).default_nil?(name, line)
    end
  end
end
