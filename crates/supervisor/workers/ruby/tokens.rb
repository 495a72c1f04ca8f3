# frozen_string_literal: true

require "ripper"
require_relative "text"

module FissionConsole
  # A file's code, without its comments and spacing.
  class Tokens
    IGNORED = %i[on_comment on_embdoc on_ignored_nl on_lparen on_nl on_sp on_tstring_beg].freeze
    WORD = /[[:word:]]+/

    # @return [String]
    attr_reader :source

    # @param file [String]
    def initialize(file)
      @file = file
      @source = Text.from(File.binread(file)).delete_prefix("\uFEFF")
    end

    # @return [Array<String>] the names that it may use
    def words
      @words ||= all.flat_map { |_, kind, text| kind == :on_tstring_content ? [] : text[WORD] || text } | quoted_words
    end

    # @return [Array<String>] the words in strings that may be names, paths or templates, rather than prose
    def quoted_words
      @quoted_words ||= all.flat_map do |_, kind, text|
        kind == :on_tstring_content && (!text.match?(/\s/) || text.include?("<%")) ? text.scan(WORD) : []
      end
    end

    # @return [Array<String>] the absolute paths that its `require`s may spell out
    def required_paths
      all.each_cons(2).flat_map do |(_, _, method), (_, kind, feature)|
        folders = { "require" => %w[. lib], "require_relative" => [File.dirname(@file)] }[method]
        next [] unless folders && kind == :on_tstring_content

        folders.map { |folder| File.absolute_path("#{feature.delete_suffix('.rb')}.rb", folder) }
      end
    end

    # @param line [Integer] where the method with this optional parameter starts
    # @return [Boolean]
    def default_nil?(parameter, line)
      texts = all.drop_while { |(at, _), _, _| at < line }.map { |_, _, text| text }
      texts.each_cons(3).find { |name, sign, _| name == parameter.to_s && sign == "=" }&.last == "nil"
    end

    private

    # @return [Array<Array>] each token's position, kind and text
    def all = @all ||= Ripper.lex(source).reject { |_, kind, _| IGNORED.include?(kind) }
  end
end
