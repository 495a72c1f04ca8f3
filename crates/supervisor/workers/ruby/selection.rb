# frozen_string_literal: true

require_relative "outline"

module FissionConsole
  # Chooses the files to load. One that runs code is loaded only for a name that would otherwise be missing.
  class Selection
    # @param files [Array<String>]
    # @param entry [String] the entrypoint's file
    # @param symbol [String] the entrypoint's method
    def initialize(files, entry, symbol)
      @outlines = files.map { |file| Outline.new(file) }
      @words = Set[symbol.delete("?!")]
      @defined = Set.new
      @required = Set.new
      @quoted = Set.new
      @chosen = Set.new
      choose(@outlines.select { |outline| outline.file == entry || !(outline.script? || outline.computes?) })
    end

    # @return [Array<String>]
    def files
      loop do
        follow_requires
        outlines = next_outlines
        return @chosen.map(&:file) if outlines.empty?

        choose(outlines)
      end
    end

    private

    # @return [void]
    def choose(outlines)
      @chosen.merge(outlines)
      outlines.each do |outline|
        @defined.merge(outline.names)
        read(outline.tokens, outline.tokens.words)
      end
    end

    # @return [void]
    def read(tokens, words)
      @words.merge(words)
      @quoted.merge(tokens.quoted_words)
      @required.merge(tokens.required_paths)
    end

    # Notes what the files that loaded code requires will define, and what those that it may require will use.
    # @return [void]
    def follow_requires
      before = [@quoted.size, @required.size]
      (@outlines - @chosen.to_a).each do |outline|
        @defined.merge(outline.names) if required?(outline)
        next unless required?(outline) || @quoted.include?(File.basename(outline.file, ".rb"))

        read(outline.tokens, outline.foreign_words)
      end
      follow_requires unless before == [@quoted.size, @required.size]
    end

    # @return [Array<Outline>] those that are surely needed, or else the best of several that define a missing name
    def next_outlines
      left = (@outlines - @chosen.to_a).reject(&:script?)
      definers = definers_of_missing_names(left)
      sure = definers.values.select(&:one?).flatten | left.select { |outline| takes_part?(outline) }
      return sure unless sure.empty?

      definers.first(1).map { |name, outlines| outlines.min_by { |outline| rank(outline, name) } }
    end

    # @return [Hash{Array<String> => Array<Outline>}]
    def definers_of_missing_names(outlines)
      outlines.each_with_object({}) do |outline, definers|
        outline.names.each { |name| (definers[name] ||= []) << outline if !@defined.include?(name) && used?(name) }
      end
    end

    # A required file may be used before its `require` runs, and a subclass may register with its parent.
    # @return [Boolean]
    def takes_part?(outline)
      return true if required?(outline) && outline.names.any? { |name| used?(name) }

      outline.parents.any? { |parent| @defined.any? { |name| name.last == parent } }
    end

    # @return [Array<Integer>] lowest for the file that looks least like a script
    def rank(outline, name)
      is_namesake = File.basename(outline.file, ".rb").delete("_").casecmp?(name.last.delete("_"))
      [is_namesake ? 0 : 1, outline.call_count, outline.names.count { |other| !used?(other) }]
    end

    # Code can call a method that is added to String without naming String.
    # @return [Boolean]
    def used?(name)
      *, owner, word = [nil, *name]
      @words.include?(word) && (owner.nil? || @words.include?(owner) || built_in?(name.first))
    end

    # @return [Boolean]
    def built_in?(constant) = constant.match?(/\A[A-Z]\w*\z/) && Object.const_defined?(constant)

    # @return [Boolean]
    def required?(outline) = @required.include?(File.absolute_path(outline.file))
  end
end
