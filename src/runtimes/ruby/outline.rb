# frozen_string_literal: true

require "ripper"
require "set"

module FissionConsole
  # What loading a file would do, judged from its syntax.
  class Outline
    DECLARATIONS = %w[
      alias_method attr attr_accessor attr_reader attr_writer autoload class_eval const_set define_method extend
      include module_eval module_function prepend private private_class_method private_constant protected public
      refine using
    ].freeze
    REQUIRES = %w[require require_relative].freeze
    CALLS = %i[call command command_call fcall vcall method_add_arg method_add_block xstring_literal].freeze
    # The parts of a syntax tree that only hold others.
    GROUPS = %i[program bodystmt begin paren else ensure rescue_mod].freeze
    CONDITIONALS = %i[if unless elsif if_mod unless_mod case when].freeze
    INERT = %i[void_stmt alias var_alias undef defs string_literal var_ref return0].freeze

    # @return [String]
    attr_reader :file
    # @return [Set<String>] its constants, globals and top-level methods, and the classes that it inherits from
    attr_reader :names

    # @param file [String]
    def initialize(file)
      @file = file
      @source = Frames.text(File.binread(file)).delete_prefix("\uFEFF")
      @names = Set.new
      @script = @computes = false
      # A syntax error gives no tree. Loading that file runs nothing, and reports the error.
      visit(Ripper.sexp(@source), false)
    end

    # @return [Boolean] whether it has a top-level statement that is not a definition
    def script? = @script

    # @return [Boolean] whether its definitions run code, as `DB = connect` does
    def computes? = @computes

    # @return [Array<String>] every word in it
    def words = @source.scan(/[[:word:]]+/)

    private

    # @param nested [Boolean] whether this is the body of a class or module
    # @return [void]
    def visit(node, nested)
      return unless node.is_a?(Array)

      case node.first
      when Array, nil, *GROUPS then node.each { |child| visit(child, nested) }
      when :rescue then visit(node.drop(3), nested)
      when *CONDITIONALS then visit_conditional(node, nested)
      when :class, :module, :sclass then visit_class(node)
      else visit_statement(node, nested)
      end
    end

    # @return [void]
    def visit_conditional(node, nested)
      _, condition, *branches = node
      @computes ||= calls?(condition)
      # What `if __FILE__ == $0` guards does not run when the file is required.
      is_guard = node.first.start_with?("if") && (condition in [:binary, _, :==, _]) &&
                 (texts(condition) - %w[$0 $PROGRAM_NAME]) == ["__FILE__"]
      visit(branches.drop(is_guard ? 1 : 0), nested)
    end

    # @return [void]
    def visit_class(node)
      names.merge(texts(node[1..-2]))
      visit(node.last, true)
    end

    # @return [void]
    def visit_statement(node, nested)
      case node
      in [:def, name, *] then names << name[1].delete("?!") unless nested
      in [:assign | :opassign | :massign, target, *, value] if defines?(node) then visit_variable(target, value, nested)
      # `%w[a b].each { |name| define_method(name) { ... } }`
      in [:method_add_block, [:call, [:array, *] => list, _, [_, "each", _]], [_, _, body]]
        @computes ||= calls?(list)
        visit(body, nested)
      else visit_call(node, nested) unless INERT.include?(node.first)
      end
    end

    # @return [void]
    def visit_variable(target, value, nested)
      shared = texts(target).grep(/\A[[:upper:]$@]/)
      names.merge(shared.map { |name| name.delete("$@") })
      return unless calls?(value)

      @computes = true
      # A local variable, as in `deleted = DB.clear`, defines nothing for other files.
      @script = true if shared.empty? && !nested
    end

    # @return [Boolean] false for `Config.size = 1`, `ENV["A"] = "1"` and `$count += 1`
    def defines?(assignment)
      kind, target, operator = assignment
      (kind != :opassign || operator[1] == "||=") && !%i[field aref_field].include?(target.first)
    end

    # @return [void]
    def visit_call(node, nested)
      name = method_name(node)
      return if DECLARATIONS.include?(name) || (name == "require" && library?(node))

      @computes = true
      @script = true unless nested || REQUIRES.include?(name) || %w[$: $LOAD_PATH].include?(texts(node).first)
    end

    # @return [String, nil]
    def method_name(node)
      case node
      in [:method_add_arg | :method_add_block, call, *] then method_name(call)
      in [:command | :fcall | :vcall, [_, name, _], *] then name
      in [:call | :command_call, _, _, [_, name, _], *] then name
      else nil
      end
    end

    # @return [Boolean] whether a `require` spells out a name that is none of the function's own files
    def library?(call)
      _, feature, *rest = texts(call)
      return false unless rest.empty? && call.flatten.include?(:@tstring_content)

      %w[. lib].none? { |folder| File.file?("#{folder}/#{feature.delete_suffix('.rb')}.rb") }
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
