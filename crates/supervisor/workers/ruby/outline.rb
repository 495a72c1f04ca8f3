# frozen_string_literal: true

require "set"
require_relative "syntax"
require_relative "tokens"

module FissionConsole
  # What loading a file would do, judged from its syntax.
  class Outline
    include Syntax

    DECLARATIONS = %w[
      alias_method attr attr_accessor attr_reader attr_writer autoload class_eval const_set define_method extend
      include module_eval module_function prepend private private_class_method private_constant protected public
      refine using
    ].freeze
    REQUIRES = %w[require require_relative].freeze
    # Setting these changes only the process.
    PROCESS_SETTINGS = %w[$stderr $stdout ENV STDERR STDOUT].freeze
    # The parts of a syntax tree that only hold others.
    GROUPS = %i[program bodystmt begin paren else ensure rescue_mod].freeze
    CONDITIONALS = %i[if unless elsif if_mod unless_mod case when].freeze
    INERT = %i[void_stmt alias var_alias undef var_ref return0].freeze

    # @return [String]
    attr_reader :file
    # @return [Tokens]
    attr_reader :tokens
    # @return [Set<Array<String>>] its constants, globals and methods, each after the classes and modules around it
    attr_reader :names
    # @return [Array<String>] the superclasses of those of its classes that make a call in their body
    attr_reader :parents
    # @return [Integer] how many of its statements are calls, rather than definitions
    attr_reader :call_count

    # @param file [String]
    def initialize(file)
      @file = file
      @tokens = Tokens.new(file)
      @names = Set.new
      @parents = []
      @call_count = 0
      @script = @computes = false
      # A syntax error gives no tree. Loading that file runs nothing, and reports the error.
      visit(Ripper.sexp(tokens.source), [])
    end

    # @return [Boolean] whether it has a top-level statement that is not a definition
    def script? = @script

    # @return [Boolean] whether its definitions run code, as `DB = connect` does
    def computes? = @computes

    # @return [Array<String>] its words, less the names that it defines
    def foreign_words = tokens.words - names.map(&:last)

    private

    # @param scope [Array<String>] the classes and modules around the node
    # @return [void]
    def visit(node, scope)
      return unless node.is_a?(Array)

      case node.first
      when Array, nil, *GROUPS then node.each { |child| visit(child, scope) }
      when :rescue then visit(node.drop(3), scope)
      when *CONDITIONALS then visit_conditional(node, scope)
      when :class, :module, :sclass then visit_class(node, scope)
      else visit_statement(node, scope)
      end
    end

    # @return [void]
    def visit_conditional(node, scope)
      _, condition, *branches = node
      @computes ||= calls?(condition)
      # What `if __FILE__ == $0` guards does not run when the file is required.
      is_guard = node.first.start_with?("if") && (condition in [:binary, _, :==, _]) &&
                 (texts(condition) - %w[$0 $PROGRAM_NAME]) == ["__FILE__"]
      visit(branches.drop(is_guard ? 1 : 0), scope)
    end

    # @return [void]
    def visit_class(node, scope)
      kind, name, *parent, body = node
      # `class << self` adds to the class around it.
      path = texts(name).grep(/\A[[:upper:]]/)
      inner = scope + path
      names << inner unless kind == :sclass
      calls_before = call_count
      visit(body, inner.empty? ? ["Object"] : inner)
      parents.concat(texts(parent).grep(/\A[[:upper:]]/).last(1)) if call_count > calls_before
    end

    # @return [void]
    def visit_statement(node, scope)
      case node
      in [:def | :defs, *, [_, name, _], _, _] then names << [*scope, name[Tokens::WORD] || name]
      in [:string_literal, *] unless calls?(node) then nil
      in [:assign | :opassign | :massign, target, *, value] if defines?(node) then visit_variable(target, value, scope)
      # `%w[a b].each { |name| define_method(name) { ... } }`
      in [:method_add_block, [:call, [:array, *] => list, _, [_, "each", _]], [_, _, body]]
        @computes ||= calls?(list)
        visit(body, scope)
      else visit_call(node, scope) unless INERT.include?(node.first)
      end
    end

    # @return [void]
    def visit_variable(target, value, scope)
      shared = texts(target).grep(/\A[[:upper:]$@]/)
      names.merge(shared.map { |name| [*(scope unless name.start_with?("$")), name.delete("$@")] })
      return unless calls?(value)

      @computes = true
      # A local variable, as in `deleted = DB.clear`, defines nothing for other files.
      @script = true if shared.empty? && scope.empty?
    end

    # @return [void]
    def visit_call(node, scope)
      name = method_name(node)
      return if DECLARATIONS.include?(name) || (name == "require" && library?(node))

      @computes = true
      return if REQUIRES.include?(name) || sets_up?(node)

      @call_count += 1
      @script = true if scope.empty?
    end

    # @return [Boolean] whether the statement only configures the process, or something that this file defines
    def sets_up?(node)
      subject = texts(node).first.to_s
      return true if %w[$: $LOAD_PATH].include?(subject)

      configures?(node) && (PROCESS_SETTINGS.include?(subject) || names.include?([subject.delete("$@")]))
    end

    # @return [Boolean] whether a `require` spells out a name that is none of the function's own files
    def library?(call)
      _, feature, *rest = texts(call)
      return false unless rest.empty? && call.flatten.include?(:@tstring_content)

      %w[. lib].none? { |folder| File.file?("#{folder}/#{feature.delete_suffix('.rb')}.rb") }
    end
  end
end
