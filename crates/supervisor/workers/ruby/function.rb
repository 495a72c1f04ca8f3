# frozen_string_literal: true

require_relative "context"
require_relative "loader"
require_relative "response"

module FissionConsole
  # The calling rules: loads a user's handler, and answers calls with it.
  class Function
    # @param config [Hash]
    # @param root [String] the folder with the user's files
    def initialize(config, root)
      Project.enter(config, root)
      @handler = Loader.new(root, config["file"], config["symbol"]).load_handler
      @passing = context_passing
    end

    # @param context [Context]
    # @return [Response]
    def call(context) = Response.from(invoke(context))

    private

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
