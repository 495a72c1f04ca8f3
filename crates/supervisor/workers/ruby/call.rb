# frozen_string_literal: true

require_relative "events"
require_relative "failure"

module FissionConsole
  # One call, as it is reported to the supervisor. It is a thread group, so the threads that it starts belong to it too.
  class Call < ThreadGroup
    # @return [String]
    attr_reader :id

    # Makes the current thread the call's.
    # @param id [String]
    # @param assignment [Assignment]
    def initialize(id, assignment)
      super()
      @id = id
      @assignment = assignment
      add(Thread.current)
    end

    # @param error [Exception]
    # @return [void]
    def report(error) = Events.emit_failure(@assignment.failure(error), id)

    # @return [void]
    def done = Events.emit("done", id)

    # Gives the current thread back.
    # @return [void]
    def leave = ThreadGroup::Default.add(Thread.current)
  end
end
