import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.net.URL;
import org.jacoco.cli.internal.core.analysis.Analyzer;
import org.jacoco.cli.internal.core.analysis.CoverageBuilder;
import org.jacoco.cli.internal.core.analysis.ISourceFileCoverage;
import org.jacoco.cli.internal.core.data.ExecutionData;
import org.jacoco.cli.internal.core.tools.ExecFileLoader;

/** Asks JaCoCo's agent which lines have run. Its command-line jar is used, since that needs no other. */
public class MendgymCoverage {
    /** Since the last call: a line for each source file, with its path in its package and the numbers of those lines. */
    public static String take() throws Exception {
        Object agent = Class.forName("org.jacoco.agent.rt.RT").getMethod("getAgent").invoke(null);
        Class<?> type = Class.forName("org.jacoco.agent.rt.IAgent");
        ExecFileLoader loader = new ExecFileLoader();
        loader.load(new ByteArrayInputStream((byte[]) type.getMethod("getExecutionData", boolean.class).invoke(agent, true)));
        CoverageBuilder coverage = new CoverageBuilder();
        Analyzer analyzer = new Analyzer(loader.getExecutionDataStore(), coverage);
        for (ExecutionData ran : loader.getExecutionDataStore().getContents()) {
            URL place = ClassLoader.getSystemResource(ran.getName() + ".class");
            if (ran.hasHits() && place != null && place.getProtocol().equals("file")) {
                try (InputStream bytes = place.openStream()) {
                    analyzer.analyzeClass(bytes, ran.getName());
                }
            }
        }
        StringBuilder told = new StringBuilder();
        for (ISourceFileCoverage file : coverage.getSourceFiles()) {
            told.append(file.getPackageName().isEmpty() ? "" : file.getPackageName() + "/").append(file.getName());
            for (int line = Math.max(1, file.getFirstLine()); line <= file.getLastLine(); line++) {
                told.append(file.getLine(line).getInstructionCounter().getCoveredCount() > 0 ? " " + line : "");
            }
            told.append('\n');
        }
        return told.toString();
    }
}
