# frozen_string_literal: true

module FissionConsole
  # Questions about a node of Ripper's syntax tree.
  module Syntax
    CALLS = %i[call command command_call fcall vcall method_add_arg method_add_block xstring_literal].freeze
    FILLERS = %w[freeze merge! push].freeze

    private

    # @return [String, nil]
    def method_name(node)
      case node
      in [:method_add_arg | :method_add_block, call, *] then method_name(call)
      in [:command | :fcall | :vcall, [_, name, _], *] then name
      in [:call | :command_call, _, _, [_, name, _], *] then name
      else nil
      end
    end

    # @return [Boolean] false for `Config.size = 1`, `ENV["A"] = "1"` and `$count += 1`
    def defines?(assignment)
      kind, target, operator = assignment
      (kind != :opassign || operator[1] == "||=") && !%i[field aref_field].include?(target.first)
    end

    # @return [Boolean] true for `LOG.level = 1`, `TABLE[:a] = 1`, `LIST << 1` and `LIST.push(1)`
    def configures?(node)
      (node in [:assign | :opassign, [:field | :aref_field, *], *] | [:binary, _, :<<, _]) ||
        FILLERS.include?(method_name(node))
    end

    # @return [Boolean]
    def calls?(node)
      return false unless node.is_a?(Array)
      return calls?(node[1]) if node.first == :call && method_name(node) == "freeze"

      CALLS.include?(node.first) || node.any? { |child| calls?(child) }
    end

    # @return [Array<String>] the text of each token below the node
    def texts(node) = node.flatten.grep(String)
  end
end
