# frozen_string_literal: true

require_relative "failure"

module FissionConsole
  # A call's work after its answer.
  class Background
    # @param work [Array<#call, Thread>]
    def initialize(work = [])
      @work = work
    end

    # @param work [#call, Thread]
    # @return [nil]
    def add(work)
      unless work.is_a?(Thread) || work.respond_to?(:call)
        raise HandlerError, "wait_until takes a block, a callable or a Thread, not #{work.class}"
      end
      raise HandlerError, "wait_until was called after its call had ended" if @finished

      @work << work
      nil
    end

    # @return [Boolean]
    def empty? = @work.empty?

    # Does the work in order, with any that it adds.
    # @yieldparam error [Exception] what a piece of it raised
    # @return [void]
    def finish
      while (work = @work.shift)
        begin
          work.is_a?(Thread) ? work.join : work.call
        rescue Exception => e
          yield e
        end
      end
      @finished = true
    end
  end
end
